# Generated from charts/unmoor by `make generate`.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
      app.kubernetes.io/component: unmoor
---
apiVersion: v1
kind: Service
metadata:
  name: unmoor-metrics
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: unmoor
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# Flux fetches the chart for Plugins of manifests from here.
apiVersion: v1
kind: Service
metadata:
  name: unmoor-charts
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
spec:
  selector:
    app.kubernetes.io/name: unmoor
  ports:
    - name: http
      port: 80
      targetPort: health
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: unmoor
  namespace: "unmoor-system"
  labels:
    app.kubernetes.io/name: unmoor
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: unmoor
      app.kubernetes.io/component: unmoor
  template:
    metadata:
      labels:
        app.kubernetes.io/component: unmoor
        app.kubernetes.io/name: unmoor
    spec:
      serviceAccountName: unmoor
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "unmoor:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --leader-elect
            - --metrics-addr=:8080
            - --health-addr=:9440
            - --chart-url=http://unmoor-charts.unmoor-system.svc/charts
            - --log-level=info
            - --concurrent=8
            - --report-ttl=720h
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 9440
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: unmoor
              app.kubernetes.io/component: unmoor

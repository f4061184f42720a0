# The chart's defaults, without Helm. Point `images` at where you have pushed the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: unmoor
    newName: registry.example.org/unmoor
resources:
  - controller/namespace.yaml
  - crd/pluginpresets.yaml
  - crd/plugins.yaml
  - crd/teardownpolicies.yaml
  - crd/teardownreports.yaml
  - crd/workloadclusters.yaml
  - rbac/controller.yaml
  - rbac/users.yaml
  - controller/deployment.yaml

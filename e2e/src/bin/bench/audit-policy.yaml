# One short line for each request of unmoor and of its rivals, so that logging weighs on them alike.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - {level: Metadata, users: ["system:serviceaccount:unmoor-system:unmoor", operator]}

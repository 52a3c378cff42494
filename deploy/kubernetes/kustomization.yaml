apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [varco.yaml]
images:
  # Build the Dockerfile, push it, and name it here.
  - {name: varco, newName: registry.example.com/varco, newTag: v1.0.0}

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yml, service.yml, disruption-budget.yml, select.yml]

images:
  - name: streamconf
    newName: streamconf  # where you pushed the image
    newTag: 0.1.0

# The ConfigMap's name ends in a hash of its content, so a change restarts the workers.
configMapGenerator:
  - name: streamconf
    files: [streamconf.toml]

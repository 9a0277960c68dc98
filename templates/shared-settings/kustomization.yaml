# A transformer: copies the SharedSettings of a flavor to every object that needs them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [replacements.yaml]

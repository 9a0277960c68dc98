# An identity owns its Secret only so that clusterctl move copies it. The manager drops that reference before the
# identity goes, but the garbage collector would be faster after a foreground deletion or a restore with old UIDs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keep-identity-secrets
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [secrets]
  matchConditions:
    - name: garbage-collector
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:generic-garbage-collector'
  validations:
    - expression: "!oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'HetznerClusterIdentity')"
      message: The Secret of a HetznerClusterIdentity is not collected with it. Delete it by hand if that is meant.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keep-identity-secrets
spec:
  policyName: keep-identity-secrets
  validationActions: [Deny]

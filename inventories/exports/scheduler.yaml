# A made-up export: only nodePreference is a setting of IBM's. Export your own with
#   oc get configmap ibm-cpd-scheduler-scheduler -n NAMESPACE -o yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: ibm-cpd-scheduler-scheduler
  namespace: ibm-cpd-scheduler
  labels:
    app: example-scheduler
  resourceVersion: "4711"
  uid: 00000000-0000-4000-8000-000000000002
data:
  scheduler.yaml: |
    # Every other line is kept as it is.
    exampleInterval: 10s
    nodePreference: LessCPURequest
    exampleQueues:
      - default

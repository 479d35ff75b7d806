# A server that watches its own cluster, and only recommends until it is told to act.
# It needs reader.yaml, and an image built from the Dockerfile in place of REGISTRY/ballast.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ballast, namespace: ballast}
spec:
  serviceName: ballast # older versions ask for one, though it need not exist
  selector:
    matchLabels: {app.kubernetes.io/name: ballast}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ballast}
      annotations:
        # It cannot steer its own replacement.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: ballast
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ballast
          image: REGISTRY/ballast
          args: [serve, "kubernetes://", --data-dir, /data/ballast]
          env:
            # The kubelet's port, which a control plane's firewall is likeliest to let through.
            - {name: BALLAST_WEBHOOK, value: ":10250"}
          readinessProbe:
            exec: {command: [wget, -q, -O, /dev/null, "http://127.0.0.1:7420/healthz"]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}

# Checks every GPU node each five minutes, and leaves the result where node_exporter's textfile collector reads it.
# It takes no GPU from the jobs. To hold the nodes to an order as well:
#
#   kubectl create configmap gputopo-expected --from-file=expected.json
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputopo-check
spec:
  selector:
    matchLabels: {app: gputopo-check}
  template:
    metadata:
      labels: {app: gputopo-check}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}  # the GPU Operator's label
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      runtimeClassName: nvidia
      hostNetwork: true  # or the node's network interfaces are hidden
      containers:
        - name: check
          image: gputopo:0.2.0  # your own, with gputopo installed
          workingDir: /textfile
          command: [sh, -c]
          args:
            - |
              while true; do
                set -- --format prometheus --out gputopo.prom
                if [ -e /expected/expected.json ]; then set -- "$@" --expect /expected/expected.json; fi
                gputopo check "$@"
                sleep 300
              done
          env:
            - name: GPUTOPO_HOSTNAME  # a pod's own name need not be its node's
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          securityContext:
            privileged: true  # to see /dev/infiniband, and every GPU without asking for it as a resource
          volumeMounts:
            - {name: textfile, mountPath: /textfile}
            - {name: expected, mountPath: /expected, readOnly: true}
      volumes:
        - name: textfile  # node_exporter's --collector.textfile.directory
          hostPath: {path: /var/lib/node_exporter/textfile_collector, type: DirectoryOrCreate}
        - name: expected
          configMap: {name: gputopo-expected, optional: true}

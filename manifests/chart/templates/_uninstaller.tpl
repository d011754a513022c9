{{/* The node pod's containers and own volumes when `uninstall` is set. It is Ready once its node is clean. */}}
{{- define "ipkeeper.uninstaller" -}}
{{- range $list, $flags := dict "initContainers" "" "containers" ", --stay" }}
{{ $list }}:
  - name: {{ ternary "done" "uninstall" (eq $list "containers") }}
    {{- include "ipkeeper.image" $ | nindent 4 }}
    args:
      [uninstall, --force, --bind-socket=/host/run/ipkeeper/ipkeeper.sock, --state-dir=/host/var/lib/ipkeeper,
       --cni-bin-dir={{ $.Values.node.cniBinDir }}, --cni-conf-dir={{ $.Values.node.cniConfDir }}{{ $flags }}]
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext: {privileged: true, readOnlyRootFilesystem: true}
    # The parents of our folders, since a mount point could not be removed.
    volumeMounts:
      - {name: run, mountPath: /host/run}
      - {name: var-lib, mountPath: /host/var/lib}
      - {name: cni-bin, mountPath: {{ $.Values.node.cniBinDir }}}
      - {name: cni-conf, mountPath: {{ $.Values.node.cniConfDir }}}
{{- end }}
volumes:
  - {name: run, hostPath: {path: /var/run}}
  - {name: var-lib, hostPath: {path: /var/lib}}
{{- end }}

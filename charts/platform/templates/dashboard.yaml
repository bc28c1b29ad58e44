{{- $panels := list }}
{{- range until (int (index .Values.sizes .Values.version).panels) }}
  {{- $query := printf "histogram_quantile(0.99, sum by (le) (rate(stage_seconds_bucket{stage=\"%d\"}[5m])))" . }}
  {{- $position := dict "x" (mul (mod . 3) 8) "y" (mul (div . 3) 6) "w" 8 "h" 6 }}
  {{- $targets := list (dict "refId" "A" "expr" $query "legendFormat" "p99") }}
  {{- $panels = append $panels (dict "id" . "type" "timeseries" "title" (printf "Duration of stage %d" .) "datasource" "prometheus" "gridPos" $position "targets" $targets) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: dashboard
  namespace: {{ .Release.Namespace }}
data:
  pipelines.json: {{ dict "title" "Pipelines" "panels" $panels | toJson | quote }}

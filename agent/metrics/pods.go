package metrics

import "okenode/probes/result"

// podLabels avoids the names pod and namespace, which a scrape of node_exporter would turn into exported_pod.
func podLabels(pod result.Pod) []string {
	return []string{"workload_namespace", pod.Namespace, "workload_pod", pod.Name, "workload_owner", pod.Owner}
}

func (s *series) addHitPods(check result.Result) {
	for _, pod := range check.Pods {
		for _, device := range pod.Devices {
			labels := []string{"check", check.Name, "reason", check.Reason, "device", device}
			s.add("gpu_fault_pod", 1, append(labels, podLabels(pod)...)...)
		}
	}
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

// chartMemoryLimit is the default limit of a hub's pod.
func chartMemoryLimit() (*resource.Quantity, error) {
	var values struct {
		Hub struct{ Resources corev1.ResourceRequirements }
	}
	data, err := os.ReadFile("artifacts/chart/values.yaml")
	if err == nil {
		err = yaml.Unmarshal(data, &values)
	}
	return values.Hub.Resources.Limits.Memory(), err
}

// reportPeak reports the most memory that a replica has had resident, as a share of the limit. Nothing here enforces that limit.
func (s *scaleRun) reportPeak(process string, limit *resource.Quantity) error {
	pid, err := os.ReadFile(filepath.Join(s.Dir(), process+".pid"))
	if err != nil {
		return err
	}
	status, err := os.ReadFile(filepath.Join("/proc", strings.TrimSpace(string(pid)), "status"))
	if err != nil {
		return err
	}
	var peakKiB float64
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(line, &peakKiB); err != nil {
		return fmt.Errorf("reading VmHWM: %w", err)
	}
	key := map[string]string{leaderProcess: "peak_memory_share", standbyProcess: "failover_peak_memory_share"}[process]
	s.report.add(key, peakKiB*1024/float64(limit.Value()), "%s had %.0f MiB, of the chart's limit of %s", process, peakKiB/1024, limit)
	return nil
}

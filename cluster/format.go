package cluster

import "github.com/ballast/ballast/internal/words"

// FormatAmount rounds an amount of a metric for people to read: 3.5 GiB, 0.25, 12,000.
func (c *Cluster) FormatAmount(metric string, v float64) string {
	if c.ByteMetrics[metric] {
		return words.Bytes(v)
	}
	return words.Number(v)
}

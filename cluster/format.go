package cluster

import (
	"math"
	"strconv"
	"strings"

	"github.com/ballast/ballast/internal/document"
)

// FormatAmount rounds an amount of a metric for people to read: 3.5 GiB, 0.25, 12,000.
func (c *Cluster) FormatAmount(metric string, v float64) string {
	if !c.ByteMetrics[metric] || v == 0 {
		return formatNumber(v)
	}
	unit := "B"
	// From 1023.5 up a number rounds to 1,024, which is 1 of the next unit.
	for i := 0; math.Abs(v) >= 1023.5 && i < len(document.BinaryPrefixes); i++ {
		v, unit = v/1024, document.BinaryPrefixes[i:i+1]+"iB"
	}
	return formatNumber(v) + " " + unit
}

// formatNumber keeps three significant digits, or the whole part if that is longer.
func formatNumber(v float64) string {
	switch {
	case v < 0:
		return "-" + formatNumber(-v)
	case v == 0:
		return "0"
	case v < 100 || v >= 1e21:
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
		return strconv.FormatFloat(rounded, 'g', -1, 64)
	}
	digits := strconv.FormatFloat(math.Round(v), 'f', 0, 64)
	var grouped strings.Builder
	for i, digit := range digits {
		if i > 0 && (len(digits)-i)%3 == 0 {
			grouped.WriteByte(',')
		}
		grouped.WriteRune(digit)
	}
	return grouped.String()
}

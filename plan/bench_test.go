package plan_test

import (
	"fmt"
	"testing"

	"github.com/ballast/ballast/internal/clustertest"
	"github.com/ballast/ballast/plan"
)

func BenchmarkMake(b *testing.B) {
	for _, size := range [][2]int{{20, 20}, {100, 20}, {1000, 50}, {10_000, 100}} {
		b.Run(fmt.Sprintf("nodes=%d", size[0]), func(b *testing.B) {
			c := clustertest.Lopsided(size[0], size[1], 0.62, 1)
			for b.Loop() {
				p := mustPlan(b, c, plan.Options{})
				b.ReportMetric(float64(len(p.Steps)), "steps")
				b.ReportMetric((p.Spreads[0].After+p.Spreads[1].After)/2, "spread")
			}
		})
	}
}

package cluster

import "testing"

func TestParseQuantity(t *testing.T) {
	for _, c := range []struct {
		texts []string
		want  float64
		how   notation
	}{
		{[]string{"4Gi", "4 GiB", "4GB", "4gb", "4096Mi", "4\u00a0GB", "4294967296 B"}, 4 << 30, byteUnits},
		{[]string{"4G", "4000M", "0.004T", "4000000k"}, 4e9, multiple},
		{[]string{"1E"}, 1e18, multiple},
		{[]string{"100m", "0.1", ".1", "1e-1", "100000u", "+0.1"}, 0.1, plainNumber},
		{[]string{"9m"}, 0.009, plainNumber},
		{[]string{"010", "1_0", "10."}, 10, plainNumber},
	} {
		for _, text := range c.texts {
			if got, how, ok := parseQuantity(text); !ok || got != c.want || how != c.how {
				t.Errorf("%s: got %v, %v, %t", text, got, how, ok)
			}
		}
	}
	for _, text := range []string{"", "Gi", "4g", "4 Gigs", "1,5Gi", "1 000", "0x10", "NaN", ".inf", "inf", "4Gi4", "50%", "1e3k"} {
		if got, _, ok := parseQuantity(text); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestFormatAmount(t *testing.T) {
	c := Cluster{ByteMetrics: map[string]bool{Memory: true}}
	for metric, cases := range map[string]map[float64]string{
		Memory: {0: "0", 512: "512 B", 3.5 * (1 << 30): "3.5 GiB", 1<<30 - 1: "1 GiB", 1000 << 20: "1,000 MiB", -2048: "-2 KiB"},
		"cpu":  {0.25: "0.25", 12000: "12,000", 1234567.8: "1,234,568", 0.1 + 0.2: "0.3", 99.99: "100", 0.001234: "0.00123"},
	} {
		for amount, want := range cases {
			if got := c.FormatAmount(metric, amount); got != want {
				t.Errorf("%v of %s: got %s, want %s", amount, metric, got, want)
			}
		}
	}
}

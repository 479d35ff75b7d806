package cluster

import "testing"

func TestNodeIndex(t *testing.T) {
	i, err := export().NodeIndex("esx02")
	wantEqual(t, err, nil)
	wantEqual(t, i, 1)
	_, err = export().NodeIndex("ESX02")
	wantError(t, err, `unknown node "ESX02" (did you mean "esx02"?)`)
}

func TestParseLoad(t *testing.T) {
	load, err := export().ParseLoad(map[string]string{Memory: "8GB", "cpu": "500m"})
	wantEqual(t, err, nil)
	wantEqual(t, load, Amounts{Memory: 8 << 30, "cpu": 0.5})
	for want, quantities := range map[string]map[string]string{
		`memory: mixed units: "8" has no byte unit, but "64 GiB" at node esx01 has one`: {Memory: "8"},
		`cpus: no node has a capacity for "cpus" (did you mean "cpu"?)`:                 {"cpus": "1"},
		"cpu: must not be negative":       {"cpu": "-1"},
		"cpu: expected a finite quantity": {"cpu": "lots"},
	} {
		_, err := export().ParseLoad(quantities)
		wantError(t, err, want)
	}
}

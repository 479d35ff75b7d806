package challenge

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheCheckerGivesThePublishedInitialCosts(t *testing.T) {
	data := os.Getenv("BALLAST_TESTDATA")
	if data == "" {
		t.Skip("BALLAST_TESTDATA is not set")
	}
	entries, err := ReadFolder(filepath.Join(data, "roadef"))
	if err != nil || len(entries) == 0 {
		t.Fatalf("%d instances, %v", len(entries), err)
	}
	for _, entry := range entries {
		in, err := Read(entry.Model, entry.Initial)
		if err != nil {
			t.Fatal(err)
		}
		if cost, _ := in.Cost(in.Initial); cost != entry.InitialCost {
			t.Errorf("%s costs %d, not %d", entry.Name, cost, entry.InitialCost)
		}
	}
}

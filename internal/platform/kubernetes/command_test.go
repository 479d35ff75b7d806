package kubernetes_test

import (
	"strings"
	"testing"

	"github.com/ballast/ballast/internal/cli"
	"github.com/ballast/ballast/internal/platform/kubernetes"
)

// The scheduler places the pod by itself as soon as the first wave has made room.
func TestApplyMakesRoomForAPendingPod(t *testing.T) {
	environ, wantPlaced := kubernetes.Crowded(t)
	var out strings.Builder
	process := cli.Process{In: strings.NewReader(""), Out: &out, Err: &out, Environ: environ}
	if code := cli.Run(t.Context(), []string{"apply", "kubernetes://", "--yes"}, process); code != 0 {
		t.Fatalf("apply exits with %d:\n%s", code, &out)
	}
	wantPlaced()
}

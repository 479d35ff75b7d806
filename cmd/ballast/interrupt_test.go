//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/ballast/ballast/plan"
)

// hardCluster takes many seconds to plan: its VMs all differ, and start on a tenth of the nodes.
func hardCluster() io.Reader {
	const nodes, vms = 2_000, 60_000
	random := rand.New(rand.NewPCG(1, 2))
	var file bytes.Buffer
	fmt.Fprint(&file, `{"nodes": [`)
	for i := range nodes {
		fmt.Fprintf(&file, `{"name": "n%d"},`, i)
	}
	fmt.Fprint(&file, `], "services": [`)
	for i := range vms {
		fmt.Fprintf(&file, `{"name": "vm%d", "load": {"a": %d, "b": %d, "c": %d}, "placement": ["n%d"]},`,
			i, random.IntN(1000), random.IntN(1000), random.IntN(1000), random.IntN(nodes/10))
	}
	fmt.Fprint(&file, `]}`)
	return &file
}

func TestCtrlCPrintsTheBestPlanSoFar(t *testing.T) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Skip("no terminal:", err)
	}
	t.Cleanup(func() { _ = screen.Close() })
	var out bytes.Buffer
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "ballast", "plan", "-", "--json", "--time", "1h")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = hardCluster(), &out, terminal, append(os.Environ(), "TERM=xterm")
	if err := errors.Join(cmd.Start(), terminal.Close()); err != nil {
		t.Fatal(err)
	}

	// Progress on the terminal shows that the search is running.
	progress, err := bufio.NewReader(screen).ReadString(')')
	if !strings.Contains(progress, "Ctrl-C") {
		t.Fatalf("progress %q, error %v", progress, err)
	}
	go func() { _, _ = io.Copy(io.Discard, screen) }()
	if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	var p plan.Plan
	if err := json.Unmarshal(out.Bytes(), &p); err != nil || !p.CutShort {
		t.Errorf("cut short: %t, error %v", p.CutShort, err)
	}
}

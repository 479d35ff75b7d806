package process

import (
	"encoding/gob"
	"io"
	"os/exec"
	"time"
)

// order goes to a keeper. One that neither starts nor stops renews the lease.
type order struct {
	Start      *Spec
	Cgroups    cgroupParents
	Stop, Kill bool
	// Lease is on the clock that counts from boot, which both sides share and nobody sets.
	Lease time.Duration
}

// report comes from a keeper: one when a command has started or failed to, and one when it has ended.
type report struct {
	PID     int
	Limited bool
	Error   string
	Result  Result
}

// keeper is the runner's end of a keeper process.
type keeper struct {
	cmd     *exec.Cmd
	pid     int
	link    io.Closer
	orders  *gob.Encoder
	reports *gob.Decoder
	// reaped is the CPU time of its earlier commands.
	reaped time.Duration
	retire *time.Timer
}

func (k *keeper) send(o order) error { return k.orders.Encode(o) }

func (k *keeper) receive() (report, error) {
	var r report
	err := k.reports.Decode(&r)
	return r, err
}

// dismiss ends a keeper. Nothing is left to do about one that fails to end well.
func (k *keeper) dismiss() {
	_ = k.link.Close()
	_ = k.cmd.Wait()
}

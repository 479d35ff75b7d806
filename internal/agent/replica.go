package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/process"
	"github.com/ballast/ballast/internal/sleep"
)

const (
	// The pause before a replica is started again doubles between these.
	firstBackoff, longestBackoff = 500 * time.Millisecond, 30 * time.Second
	// steady is how long a replica must run for its earlier failures to be forgotten.
	steady = time.Minute
	// settleTime is how long a replica without a probe must stay up to be ready. A command that is
	// wrong ends sooner.
	settleTime = time.Second
	// The pause between probes doubles between these.
	firstProbe, longestProbe = 50 * time.Millisecond, 2 * time.Second
	probeTime                = 10 * time.Second
)

// replica is one that the agent runs or is stopping.
type replica struct {
	// name is that of its folder and its log, which outlast it.
	name      string
	service   string
	partition int
	// wake is signalled when its order or the lease changes, and done is closed when it is gone.
	wake, done chan struct{}

	// The rest is guarded by the agent's lock. order is nil once it is to stop.
	order   *api.Assignment
	status  api.ReplicaStatus
	process *process.Process
}

// assign makes some assignments all that the agent runs. It is called with the lock held.
func (a *agent) assign(assignments []api.Assignment) {
	for _, r := range a.replicas {
		r.order = nil
		signal(r.wake)
	}
	var fresh []*api.Assignment
	for i := range assignments {
		// A server that was started on an old copy of its folder gives out the later IDs again.
		order := &assignments[i]
		if r := a.replicas[order.ID]; r != nil && r.service == order.Service && r.partition == order.Partition {
			r.order = order
		} else {
			fresh = append(fresh, order)
		}
	}
	taken, leaving := map[string]bool{}, map[string][]*replica{}
	for _, r := range a.replicas {
		if r.order == nil {
			leaving[r.name] = append(leaving[r.name], r)
		} else {
			taken[r.name] = true
		}
	}
	for _, order := range fresh {
		r := &replica{
			name: filepath.Join(order.Service, fmt.Sprint(order.Partition)), wake: make(chan struct{}, 1), done: make(chan struct{}),
			service: order.Service, partition: order.Partition, order: order, status: api.ReplicaStatus{ID: order.ID, State: api.Starting},
		}
		for taken[r.name] {
			r.name += "+" // two replicas of a partition may share a node where that rule is soft
		}
		awaited := slices.Clone(leaving[r.name])
		if namesake := a.replicas[order.ID]; namesake != nil {
			awaited = append(awaited, namesake)
		}
		a.replicas[order.ID], taken[r.name] = r, true
		a.supervisors.Go(func() {
			for _, earlier := range awaited {
				<-earlier.done
			}
			a.supervise(r)
		})
	}
}

// wanted is how a replica should run now, given how it last ran. It is called with the lock held.
func (a *agent) wanted(r *replica, last *api.Assignment) *api.Assignment {
	if r.order == nil {
		return nil
	}
	want := *r.order
	if want.Hold && last != nil {
		want.Process, want.Edition = last.Process, last.Edition
	}
	if !want.Primary || a.lease.notice() <= 0 {
		want.Primary, want.Epoch = false, 0
	}
	return &want
}

func alike(a, b *api.Assignment) bool {
	return a != nil && b != nil && a.Edition == b.Edition && a.Primary == b.Primary && a.Epoch == b.Epoch
}

// supervise keeps a replica running as it is wanted, until it no longer is.
func (a *agent) supervise(r *replica) {
	defer close(r.done)
	var last *api.Assignment
	for {
		a.mu.Lock()
		want := a.wanted(r, last)
		if !alike(want, last) {
			r.status.Failures, r.status.Problem = 0, ""
		}
		a.changed()
		if want == nil {
			if a.replicas[r.status.ID] == r {
				delete(a.replicas, r.status.ID)
			}
			a.mu.Unlock()
			return
		}
		// The server hears that it is the primary from before it starts until after it has ended.
		r.status.State, r.status.Primary, r.status.Edition = api.Starting, want.Primary, want.Edition
		leaseEnd := a.lease.end()
		a.mu.Unlock()

		began := time.Now()
		if problem := a.runOnce(r, want, leaseEnd); problem != "" {
			a.backOff(r, want, problem, time.Since(began))
		}
		last = want
	}
}

func (a *agent) update(r *replica, change func(*api.ReplicaStatus)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&r.status)
	a.changed()
}

// runOnce runs a replica until it ends, and says why if that was not asked for.
func (a *agent) runOnce(r *replica, as *api.Assignment, leaseEnd time.Time) (problem string) {
	spec, err := a.prepare(r, as)
	if err != nil {
		return err.Error()
	}
	if as.Primary {
		spec.Lease = leaseEnd
	}
	logged, _ := process.ReadLog(spec.Log, -1, 1) // it only helps to explain a failure
	p, err := a.runner.Start(spec)
	if err != nil {
		return err.Error()
	}
	role := api.RoleName(as.Stateful, as.Primary)
	a.Log.Info("replica started", "replica", r.name, "role", role, "pid", p.PID, "log", spec.Log)
	a.update(r, func(s *api.ReplicaStatus) { r.process, s.PID = p, p.PID })
	probing, stopProbing := context.WithCancel(context.Background())
	defer stopProbing()
	ready := make(chan struct{}, 1)
	go a.probe(probing, spec, as.Process.Ready, ready)

	stopped := a.tend(r, p, as, ready)
	a.update(r, func(s *api.ReplicaStatus) { r.process, s.PID, s.Primary, s.State = nil, 0, false, api.Stopping })
	result := p.Wait()
	if stopped || result.Expired {
		a.Log.Info("replica stopped", "replica", r.name, "role", role, "end", result.String())
		return ""
	}
	return result.String() + lastLine(spec.Log, logged.Next())
}

// tend follows a process to its end, and reports whether it asked for that.
func (a *agent) tend(r *replica, p *process.Process, as *api.Assignment, ready <-chan struct{}) (stopped bool) {
	for {
		a.mu.Lock()
		still, held := alike(a.wanted(r, as), as), a.lease
		a.mu.Unlock()
		var lapse <-chan time.Time
		if as.Primary {
			p.Renew(held.end())
			if !stopped {
				lapse = time.After(held.notice())
			}
		}
		if !still && !stopped {
			stopped, ready = true, nil
			a.update(r, func(s *api.ReplicaStatus) { s.State = api.Stopping })
			p.Stop()
		}
		select {
		case <-p.Done():
			return stopped
		case <-ready:
			a.update(r, func(s *api.ReplicaStatus) { s.State = api.Ready })
		case <-r.wake:
		case <-lapse:
		}
	}
}

// probe signals once the replica is ready.
func (a *agent) probe(ctx context.Context, spec process.Spec, command []string, ready chan struct{}) {
	defer signal(ready)
	if len(command) == 0 {
		sleep.For(ctx, settleTime)
		return
	}
	spec.Argv, spec.Log = command, ""
	for pause := firstProbe; ; pause = min(2*pause, longestProbe) {
		if !sleep.For(ctx, pause) {
			return
		}
		spec.Lease = time.Now().Add(probeTime)
		p, err := a.runner.Start(spec)
		if err != nil {
			a.Log.Warn("a probe cannot be run", "cause", err)
			pause = longestProbe
			continue
		}
		spare := context.AfterFunc(ctx, p.Kill)
		result := p.Wait()
		if spare(); result.ExitCode == 0 {
			return
		}
	}
}

func (a *agent) backOff(r *replica, as *api.Assignment, problem string, ran time.Duration) {
	var pause time.Duration
	a.update(r, func(s *api.ReplicaStatus) {
		if ran > steady {
			s.Failures = 0
		}
		const mostDoublings = 10
		pause = min(firstBackoff<<min(s.Failures, mostDoublings), longestBackoff)
		s.State, s.Primary, s.Failures, s.Problem = api.Failing, false, s.Failures+1, problem
	})
	a.Log.Warn("replica failed", "replica", r.name, "cause", problem, "retryIn", pause)
	for over, still := time.After(pause), true; still; {
		select {
		case <-over:
			return
		case <-r.wake:
			a.mu.Lock()
			still = alike(a.wanted(r, as), as)
			a.mu.Unlock()
		}
	}
}

func (a *agent) loadFile(r *replica) string { return a.dir.Join("replicas", r.name+".load") }

// prepare makes a replica's folder, and says how to run it.
func (a *agent) prepare(r *replica, as *api.Assignment) (process.Spec, error) {
	if err := api.CheckName(as.Service); err != nil || as.Process == nil {
		return process.Spec{}, errors.New("the server's order makes no sense")
	}
	folder := a.dir.Join("replicas", r.name)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return process.Spec{}, err
	}
	if err := os.Remove(a.loadFile(r)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return process.Spec{}, err
	}
	env := process.BaseEnv(a.Environ)
	for name, value := range as.Process.Env {
		env = append(env, name+"="+value)
	}
	env = append(env,
		"BALLAST_NODE="+a.Name, "BALLAST_SERVICE="+as.Service, fmt.Sprint("BALLAST_REPLICA=", as.ID),
		fmt.Sprint("BALLAST_PARTITION=", as.Partition), fmt.Sprint("BALLAST_PARTITIONS=", as.Partitions),
		"BALLAST_ROLE="+api.RoleName(as.Stateful, as.Primary), "BALLAST_DIR="+folder, "BALLAST_LOAD_FILE="+a.loadFile(r))
	if as.Primary {
		env = append(env, fmt.Sprint("BALLAST_EPOCH=", as.Epoch))
	}
	dir := as.Process.Dir
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(folder, dir)
	}
	// A grace of zero would stand for the default.
	return process.Spec{Argv: as.Process.Run, Dir: dir, Env: env, Log: folder + ".log", Grace: cmp.Or(as.Process.Grace(), time.Nanosecond)}, nil
}

// lastLine is the end of a log from an offset on, to go after how its process ended.
func lastLine(log string, from int64) string {
	const longest = 200
	chunk, _ := process.ReadLog(log, -longest, longest) // it only helps to explain a failure
	text := bytes.TrimSpace(chunk.Data[min(max(from-chunk.Offset, 0), int64(len(chunk.Data))):])
	if len(text) == 0 {
		return ""
	}
	return ": " + string(text[bytes.LastIndexByte(text, '\n')+1:])
}

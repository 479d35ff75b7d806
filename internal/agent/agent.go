// Package agent is ballast agent: it dials a server, and runs the replicas that it is given.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/datadir"
	"github.com/ballast/ballast/internal/host"
	"github.com/ballast/ballast/internal/process"
	"github.com/ballast/ballast/internal/worker"
)

// Config says how an agent runs.
type Config struct {
	Name, DataDir string
	// Client has the token to join with, which is not needed once the agent has joined.
	Client *api.Client
	Node   NodeFlags
	Tasks  TaskFlags
	// Environ is the agent's own environment. Replicas get only its harmless part.
	Environ []string
	// Connected, if set, is called when the agent first has its orders.
	Connected func()
	Log       *slog.Logger
}

const (
	// FolderVersion is the version of the data folder's layout.
	FolderVersion = 1
	identityFile  = "identity.json"
	// The pause after a failed report doubles between these. Several of the longest fit in a lease.
	firstRetry, longestRetry = 50 * time.Millisecond, time.Second
	// gather lets replicas that change together be reported together.
	gather = 10 * time.Millisecond
	// usualLease stands in until the server has given one.
	usualLease = 15 * time.Second
)

// identity is what an agent keeps between runs.
type identity struct {
	Name       string `json:"name"`
	Credential string `json:"credential"`
	Joined     bool   `json:"joined"`
	// Starts counts its sessions.
	Starts uint64 `json:"starts"`
}

type agent struct {
	Config
	dir *datadir.Dir
	// own calls the server as this node.
	own      *api.Client
	identity identity
	session  api.Session
	machine  api.Machine
	runner   process.Runner
	worker   *worker.Worker
	// met is closed when the server first gives orders.
	met chan struct{}
	// supervisors counts the goroutines of replicas.
	supervisors sync.WaitGroup
	// news is signalled when there is something to report.
	news chan struct{}

	mu       sync.Mutex
	replicas map[uint64]*replica
	revision api.Revision
	lease    lease
	// pace is the length of the latest lease, by which reports and samples are timed.
	pace     time.Duration
	loads    *api.Loads
	told     telling
	sequence uint64
	stopping bool
	// changes counts those to what [api.AgentState] holds, and reported is how many the server has.
	changes, reported uint64
}

// Run runs an agent until the context ends, and then stops its replicas.
func Run(ctx context.Context, cfg Config) (err error) {
	a := &agent{Config: cfg, news: make(chan struct{}, 1), replicas: map[uint64]*replica{}, changes: 1, met: make(chan struct{})}
	monitor := host.NewMonitor()
	if a.machine, err = cfg.describe(monitor); err != nil {
		return err
	}
	if a.dir, err = datadir.Claim(cfg.DataDir, "agent", FolderVersion); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.dir.Close()) }()
	if err := a.beginSession(); err != nil {
		return err
	}
	if err := a.openWorker(); err != nil {
		return err
	}
	// Only now is the whole folder known to be fit for use.
	if err := a.dir.WriteJSON(identityFile, a.identity); err != nil {
		return err
	}
	// Reports go on while replicas stop, so that a primary has its whole grace.
	reporting, stop := context.WithCancel(context.WithoutCancel(ctx))
	running, end := context.WithCancel(ctx)
	var parts sync.WaitGroup
	parts.Go(func() { a.measure(running, monitor) })
	parts.Go(func() {
		defer end()
		err = a.converse(reporting)
	})
	worked := make(chan error)
	go func() { worked <- a.worker.Run(running, a.met) }()
	<-running.Done()
	a.stopAll()
	workErr := <-worked
	stop()
	parts.Wait()
	a.runner.Close()
	a.sayGoodbye(ctx)
	return errors.Join(err, workErr)
}

func (a *agent) beginSession() error {
	switch err := a.dir.ReadJSON(identityFile, &a.identity); {
	case errors.Is(err, fs.ErrNotExist):
		a.identity = identity{Name: a.Name, Credential: "ballast-node-" + rand.Text()}
	case err != nil:
		return err
	case a.identity.Credential == "":
		return fmt.Errorf("%s is damaged: it has no credential", a.dir.Join(identityFile))
	case a.identity.Name != a.Name && a.identity.Joined:
		return fmt.Errorf("%s is the folder of the agent %s; use that name, or another folder", a.dir.Path, a.identity.Name)
	}
	a.identity.Name = a.Name
	a.identity.Starts++
	a.own, a.session = a.Client.As(a.identity.Credential), api.Session{Count: a.identity.Starts, Nonce: rand.Text()}
	return nil
}

// converse reports and takes orders until the context ends, or the server will not have this agent.
func (a *agent) converse(ctx context.Context) error {
	retry, met, complained := firstRetry, false, ""
	for ctx.Err() == nil {
		var err error
		if a.identity.Joined {
			err = a.exchange(ctx)
		}
		// A node that was removed while its agent ran stays removed, until that is started again.
		if !a.identity.Joined || !met && api.StatusOf(err) == http.StatusUnauthorized {
			if err = a.join(ctx); err == nil {
				continue
			}
		}
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if !met || complained != "" {
				a.Log.Info("connected", "node", a.Name)
			}
			if !met {
				a.meet()
			}
			retry, met, complained = firstRetry, true, ""
		case a.isFinal(err):
			return err
		default:
			if err.Error() != complained {
				a.Log.Warn("cannot report, and will keep trying", "cause", err)
			}
			sleep(ctx, retry)
			retry, complained = min(2*retry, longestRetry), err.Error()
		}
	}
	return nil
}

func (a *agent) meet() {
	if close(a.met); a.Connected != nil {
		a.Connected()
	}
}

// isFinal reports whether to give up. While anything runs, only a successor is reason to: a refusal
// may come from a server that was started on the wrong folder.
func (a *agent) isFinal(err error) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	status := api.StatusOf(err)
	refused := errors.Is(err, api.ErrUntrusted) || status >= http.StatusBadRequest && status < http.StatusTooManyRequests
	return status == http.StatusGone || refused && len(a.replicas) == 0 && a.worker.Idle()
}

func (a *agent) join(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, usualLease)
	defer cancel()
	_, err := api.Call[api.None](ctx, a.Client, http.MethodPost, "/v1/agent/join", api.Join{Name: a.Name, Credential: a.identity.Credential, Machine: a.machine})
	if status := api.StatusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return &api.Error{Status: status, Detail: "to join, set " + api.EnvToken + " to the token in the server's agent.token"}
	} else if err != nil {
		return err
	}
	a.identity.Joined = true
	return a.dir.WriteJSON(identityFile, a.identity)
}

// exchange sends one report and follows the reply. With nothing to say, it lets the server hold
// the reply, and breaks off as soon as there is something.
func (a *agent) exchange(ctx context.Context) error {
	report, changes, patience := a.compose()
	call, cancel := context.WithTimeout(ctx, patience)
	var listening sync.WaitGroup
	if report.Wait {
		listening.Go(func() {
			select {
			case <-a.news:
				sleep(call, gather)
				cancel()
			case <-call.Done():
			}
		})
	}
	sent := time.Now()
	orders, err := api.Call[api.Orders](call, a.own, http.MethodPost, "/v1/agent/sync", report)
	interrupted := errors.Is(call.Err(), context.Canceled)
	cancel()
	listening.Wait()
	if err != nil && !interrupted {
		return err
	}
	if err == nil {
		a.follow(orders, sent, changes)
	}
	return nil
}

func (a *agent) compose() (report *api.Report, changes uint64, patience time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-a.news:
	default:
	}
	a.sequence++
	report = &api.Report{Session: a.session, Sequence: a.sequence, Revision: a.revision}
	if a.changes > a.reported {
		report.State = &api.AgentState{Machine: a.machine, Replicas: make([]api.ReplicaStatus, 0, len(a.replicas))}
		for _, r := range a.replicas {
			report.State.Replicas = append(report.State.Replicas, r.status)
		}
	}
	// A new leader gets the loads with the state, or its first verdict would go without them.
	if report.State != nil || a.told.due(a.loads) {
		report.Loads, a.told = a.loads, telling{a.loads, time.Now()}
	}
	// After a break, the lease is renewed at once.
	length := cmp.Or(a.pace, usualLease)
	report.Wait = report.State == nil && time.Until(a.lease.end()) > length/2
	return report, a.changes, max(length/3, time.Second)
}

// changed notes that the server must hear of the agent's state. It is called with the lock held.
func (a *agent) changed() {
	a.changes++
	signal(a.news)
}

func (a *agent) follow(orders *api.Orders, sent time.Time, changes uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reported = changes
	if orders.Resend {
		a.changed()
		return
	}
	// After the timeout is lowered, the longer lease still holds, and a reply that was held may bring none.
	if renewed := (lease{sent, orders.Lease}); renewed.notice() > a.lease.notice() {
		a.lease = renewed
	}
	a.pace = orders.Lease
	if orders.Revision != a.revision && !a.stopping {
		a.assign(orders.Assignments)
	}
	if orders.Revision != a.revision {
		a.revision = orders.Revision
		a.changed()
	}
	for _, r := range a.replicas {
		if r.status.Primary || r.order != nil && r.order.Primary {
			signal(r.wake)
		}
	}
}

func (a *agent) stopAll() {
	a.mu.Lock()
	a.stopping = true
	a.assign(nil)
	a.mu.Unlock()
	a.supervisors.Wait()
}

// sayGoodbye spares this node's primaries the wait for their leases.
func (a *agent) sayGoodbye(ctx context.Context) {
	if a.revision == (api.Revision{}) {
		return
	}
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	goodbye := api.Report{Session: a.session, Sequence: a.sequence + 1, Goodbye: true}
	_, _ = api.Call[api.Orders](ctx, a.own, http.MethodPost, "/v1/agent/sync", goodbye) // the leases run out anyway
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

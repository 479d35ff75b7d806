package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast/ballast/internal/agent"
	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/render"
	"github.com/ballast/ballast/internal/server"
	"github.com/ballast/ballast/internal/sleep"
	"github.com/ballast/ballast/internal/source"
	"github.com/ballast/ballast/internal/store"
)

// etcdPasswordEnv holds the password of --etcd-user.
const etcdPasswordEnv = "BALLAST_ETCD_PASSWORD"

// storeOptions say where a server keeps its state.
type storeOptions struct {
	dataDir string
	etcd    store.Config
}

func (o *storeOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.dataDir, "data-dir", "", "keep the state and the tokens in `DIR`")
	flags.StringSliceVar(&o.etcd.Endpoints, "etcd", nil, "keep the state in the etcd at these `URL`s, shared with other servers")
	flags.StringVar(&o.etcd.Prefix, "etcd-prefix", store.DefaultPrefix, "start all keys in etcd with `PREFIX`")
	flags.StringVar(&o.etcd.CAFile, "etcd-ca", "", "trust etcd by the certificate authority in `FILE`")
	flags.StringVar(&o.etcd.CertFile, "etcd-cert", "", "show etcd the certificate in `FILE`")
	flags.StringVar(&o.etcd.KeyFile, "etcd-key", "", "the `FILE` with that certificate's key")
	flags.StringVar(&o.etcd.User, "etcd-user", "", "sign in to etcd as `NAME`, with "+etcdPasswordEnv)
}

func (o *storeOptions) complete(cmd *cobra.Command, p Process) error {
	o.etcd.Password = p.getenv(etcdPasswordEnv)
	switch {
	case o.dataDir == "":
		return usageError(cmd, errors.New("give the server's folder with --data-dir"))
	case len(o.etcd.Endpoints) == 0 && (cmd.Flags().Changed("etcd") || cmp.Or(o.etcd.CAFile, o.etcd.CertFile, o.etcd.KeyFile, o.etcd.User) != ""):
		return usageError(cmd, errors.New("give etcd's URLs with --etcd"))
	case o.etcd.User != "" && o.etcd.Password == "":
		return errors.New("--etcd-user needs its password in " + etcdPasswordEnv)
	}
	return nil
}

type serveOptions struct {
	storeOptions
	inputOptions
	logOptions
	server  server.Config
	agent   agent.Config
	noAgent bool
	poll    timeValue
}

func newServeCommand(p Process) *cobra.Command {
	opts := serveOptions{poll: timeValue{limit: server.DefaultPoll}}
	cmd := &cobra.Command{
		Use:   "serve [SOURCE...] --data-dir DIR",
		Short: "Keep a cluster placed, repaired and balanced",
		Long: `Run the control loop and its API. Without a SOURCE, the server runs services on
its agents, and includes an agent for this machine. With one, it watches that
cluster and only recommends, until it is told to act.

It writes admin.token, read.token and agent.token into its folder. It listens on
loopback by default, and speaks only TLS on any other address.`,
		Example: `  ballast serve --data-dir ballast-data
  ballast serve --data-dir /var/lib/ballast --listen :7420
  ballast serve proxmox://pve1 --data-dir /var/lib/ballast`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := opts.complete(cmd, p); err != nil {
				return err
			}
			return runServe(cmd.Context(), p, &opts, args)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.server.Listen, "listen", api.DefaultAddress, "listen on `HOST:PORT`")
	flags.StringVar(&opts.server.Advertise, "advertise", "", "the `URL` at which other machines reach this server")
	flags.StringVar(&opts.server.CertFile, "tls-cert", "", "show clients that have no pin the certificate in `FILE`")
	flags.StringVar(&opts.server.KeyFile, "tls-key", "", "the `FILE` with that certificate's key")
	opts.storeOptions.addFlags(flags)
	flags.Var(&opts.poll, "poll", "read a SOURCE this often")
	opts.inputOptions.addFlags(flags)
	flags.BoolVar(&opts.noAgent, "no-agent", false, "run nothing on this machine")
	addNodeFlags(flags, &opts.agent)
	opts.logOptions.addFlags(flags)
	return cmd
}

func runServe(ctx context.Context, p Process, opts *serveOptions, sources []string) (err error) {
	ctx = untilSignal(ctx)
	cfg := opts.server
	cfg.DataDir, cfg.Store, cfg.Poll = opts.dataDir, opts.etcd, opts.poll.limit
	if cfg.Log, err = opts.logger(p); err != nil {
		return err
	}
	switch {
	case len(sources) > 0:
		if cfg.Platform, cfg.Source, err = source.Follow(sources, opts.sourceOptions(p)); err != nil {
			return err
		}
		// A slip in the address or the credentials should end the command, not wait in a log.
		if _, err := cfg.Platform.Read(ctx); err != nil {
			return err
		}
	case !opts.noAgent:
		opts.agent.Environ, opts.agent.Log = p.Environ, cfg.Log
		if err := opts.agent.Check(); err != nil {
			return err
		}
		cfg.Companion = func(ctx context.Context, at server.Contact, settled func()) {
			runOwnAgent(ctx, opts.agent, at, settled)
		}
	}
	cfg.Ready = func(at server.Contact) {
		cfg.Log.Info("ready", "url", at.URL)
		if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
			cfg.Log.Warn("cannot tell systemd", "cause", err)
		}
		_ = render.Serving(p.stdout(), render.Contact{ // the server goes on without its banner
			URL: at.URL, Local: at.Local, Pin: at.Pin, Source: cfg.Source,
			AdminToken: at.Dir.Join(server.TokenFile(api.RoleAdmin)), AgentToken: at.Dir.Join(server.TokenFile(api.RoleAgent)),
		})
	}
	return server.Run(ctx, cfg)
}

// runOwnAgent keeps trying, since a server is of use even while its own machine cannot join.
func runOwnAgent(ctx context.Context, cfg agent.Config, at server.Contact, settled func()) {
	const retryAfter = 5 * time.Second
	cfg.DataDir, cfg.Connected = at.Dir.Join("agent"), settled
	for complained := ""; ctx.Err() == nil; {
		client, err := api.NewClient(at.Local, at.AgentToken(), at.Pin)
		if err == nil {
			cfg.Client = client
			err = agent.Run(ctx, cfg)
			client.Close()
		}
		if err != nil && err.Error() != complained {
			complained = err.Error()
			cfg.Log.Error("this machine's agent is not running (see --name and --no-agent)", "cause", err)
		}
		settled()
		sleep.For(ctx, retryAfter)
	}
}

// untilSignal ends at the first Ctrl-C or TERM. A second ends the process.
func untilSignal(ctx context.Context) context.Context {
	ctx, stopListening := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stopListening)
	return ctx
}

type logOptions struct{ format, level string }

func (o *logOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.format, "log-format", "text", "write the log as `FORMAT`: text or json")
	flags.StringVar(&o.level, "log-level", "info", "log from `LEVEL` up: debug, info, warn or error")
}

func (o *logOptions) logger(p Process) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.level)) != nil {
		return nil, fmt.Errorf("--log-level: give debug, info, warn or error, not %.20q", o.level)
	}
	switch opts := (&slog.HandlerOptions{Level: level}); o.format {
	case "text":
		return slog.New(slog.NewTextHandler(p.Err, opts)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(p.Err, opts)), nil
	}
	return nil, fmt.Errorf("--log-format: give text or json, not %.20q", o.format)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/document"
	"github.com/ballast/ballast/internal/platform"
	"github.com/ballast/ballast/internal/render"
)

const clientHelp = `The server is that of BALLAST_SERVER (URLs, with commas between them), by default
http://` + api.DefaultAddress + `. The token is that of BALLAST_TOKEN.`

// callTime is a little more than a server gives itself.
const callTime = 150 * time.Second

// serverOptions say how a server is reached. There is no flag for the token itself, as other users
// could see it.
type serverOptions struct {
	servers, pin, tokenFile string
}

func (o *serverOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.servers, "server", "", "the `URL`s of the servers, in place of "+api.EnvServer)
	flags.StringVar(&o.pin, "pin", "", "trust the certificate with this `PIN`, in place of "+api.EnvPin)
	flags.StringVar(&o.tokenFile, "token-file", "", "read the token from `FILE`, in place of "+api.EnvToken)
}

func (p Process) getenv(name string) string { return platform.Options{Environ: p.Environ}.Getenv(name) }

func (o *serverOptions) client(p Process) (*api.Client, error) {
	token := p.getenv(api.EnvToken)
	if o.tokenFile != "" {
		const longestToken = 4096
		var err error
		if token, err = readText(p, o.tokenFile, longestToken); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	return api.NewClient(cmp.Or(o.servers, p.getenv(api.EnvServer)), token, cmp.Or(o.pin, p.getenv(api.EnvPin)))
}

// readText reads a file, or standard input for -, as UTF-8.
func readText(p Process, name string, limit int64) (string, error) {
	in := p.In
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return "", err
		}
		defer func() { _ = file.Close() }() // it was only read
		in = file
	}
	text, err := io.ReadAll(io.LimitReader(document.Decode(in), limit+1))
	switch {
	case err != nil:
		return "", err
	case int64(len(text)) > limit:
		return "", fmt.Errorf("%s is larger than the limit of %d KiB", name, limit>>10)
	case !utf8.Valid(text):
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	}
	return string(text), nil
}

// session is one command's dealings with a server.
type session struct {
	Process
	ctx       context.Context
	client    *api.Client
	json, all bool
}

// clientCommand completes a command that calls a server.
func clientCommand(p Process, cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	var server serverOptions
	s := &session{Process: p}
	cmd.Long = cmp.Or(cmd.Long, cmd.Short+".") + "\n\n" + clientHelp
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&s.json, "json", false, "print the result as JSON")
	server.addFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.client, err = server.client(p); err != nil {
			return err
		}
		defer s.client.Close()
		s.ctx = cmd.Context()
		s.all, _ = cmd.Flags().GetBool("all") // few commands have it
		if err = run(s, args); api.StatusOf(err) == http.StatusPreconditionFailed {
			render.Error(p.stderr(), fmt.Errorf("%w; nothing was changed (--force goes ahead)", err))
			return errAnswerIsNo
		}
		return err
	}
	return cmd
}

// group is a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: noSuchCommand, SuggestionsMinimumDistance: 2}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}

// takes accepts from least to most arguments, and otherwise says what to give.
func takes(least, most int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most || slices.Contains(args, "") {
			return usageError(cmd, errors.New("give "+what))
		}
		return nil
	}
}

func addAdmissionFlags(flags *pflag.FlagSet, a *api.Admission, force string) {
	flags.BoolVar(&a.Force, "force", false, "go ahead even if "+force)
	flags.BoolVar(&a.DryRun, "dry-run", false, "only say what would happen")
}

func call[Reply any](s *session, method, path string, body any) (*Reply, error) {
	ctx, cancel := context.WithTimeout(s.ctx, callTime)
	defer cancel()
	return api.Call[Reply](ctx, s.client, method, path, body)
}

// show makes a call, and prints its reply.
func show[Reply any](s *session, method, path string, body any, write func(render.Screen, *Reply) error) error {
	reply, err := call[Reply](s, method, path, body)
	if err != nil {
		return err
	}
	if s.json {
		return writeJSON(s.Out, reply)
	}
	return write(s.screen(), reply)
}

func (s *session) screen() render.Screen {
	screen := s.stdout()
	screen.All = s.all
	return screen
}

// change makes a call that changes something, and prints what.
func (s *session) change(method, path string, body any, dryRun bool) error {
	return show(s, method, path, body, func(screen render.Screen, applied *api.Applied) error {
		defer render.Warnings(s.stderr(), applied.Warnings)
		return render.Changes(screen, applied, dryRun)
	})
}

// pathOf is the path of a node or service. Dots are escaped too, or .. would lead elsewhere.
func pathOf(kind, name string) string {
	return "/v1/" + kind + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

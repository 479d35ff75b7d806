package cli

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ballast/ballast/internal/api"
	"github.com/ballast/ballast/internal/render"
)

// serverCommands are those that run, call or simulate a server.
func serverCommands(p Process) []*cobra.Command {
	return []*cobra.Command{
		newServeCommand(p), newAgentCommand(p), newStatusCommand(p), newHistoryCommand(p), newServiceCommand(p), newNodeCommand(p),
		newSettingsCommand(p), newRecommendationsCommand(p), newApproveCommand(p), newTokenCommand(p), newBackupCommand(p), newRestoreCommand(p),
		newSimulateCommand(p),
	}
}

func withAll(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("all", false, "print long lists in full")
	return cmd
}

func newStatusCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{Use: "status [SERVICE]", Short: "Show a server's cluster, or the replicas of one service", Args: takes(0, 1, "at most one service")}
	return clientCommand(p, withAll(cmd), func(s *session, args []string) error {
		if len(args) == 1 {
			return show(s, http.MethodGet, pathOf("services", args[0]), nil, render.Replicas)
		}
		return show(s, http.MethodGet, "/v1/status", nil, render.Status)
	})
}

func newHistoryCommand(p Process) *cobra.Command {
	var limit int
	cmd := &cobra.Command{Use: "history [NODE|SERVICE]", Short: "Show what a server decided, and why", Args: takes(0, 1, "at most one node or service")}
	cmd.Flags().IntVarP(&limit, "limit", "n", 50, "show the latest `N` entries")
	return clientCommand(p, cmd, func(s *session, args []string) error {
		query := url.Values{"limit": {fmt.Sprint(limit)}, "name": args}
		return show(s, http.MethodGet, "/v1/history?"+query.Encode(), nil, render.History)
	})
}

func newSettingsCommand(p Process) *cobra.Command {
	cmd := clientCommand(p, &cobra.Command{
		Use: "settings", Short: "Show or change a server's settings", Args: noSuchCommand, SuggestionsMinimumDistance: 2,
	}, func(s *session, _ []string) error {
		return show(s, http.MethodGet, "/v1/settings", nil, render.Settings)
	})
	set := &cobra.Command{
		Use: "set PATH=VALUE...", Short: "Change settings, named by their paths in a cluster file",
		Example: "  ballast settings set reserve=2 metrics.memory.balancingThreshold=1.3\n  ballast settings set loop.mode=act",
		Args:    takes(1, math.MaxInt, "settings as PATH=VALUE"),
	}
	unset := &cobra.Command{Use: "unset PATH...", Short: "Give settings their defaults back", Args: takes(1, math.MaxInt, "the paths of settings")}
	cmd.AddCommand(
		clientCommand(p, set, func(s *session, args []string) error {
			change := api.SettingsChange{Set: map[string]string{}}
			for _, arg := range args {
				path, value, _ := strings.Cut(arg, "=")
				if value == "" {
					return fmt.Errorf("give %.80q as PATH=VALUE, such as reserve=2", arg)
				}
				change.Set[settingPath(path)] = value
			}
			return s.change(http.MethodPatch, "/v1/settings", change, false)
		}),
		clientCommand(p, unset, func(s *session, args []string) error {
			var change api.SettingsChange
			for _, path := range args {
				change.Unset = append(change.Unset, settingPath(path))
			}
			return s.change(http.MethodPatch, "/v1/settings", change, false)
		}))
	return cmd
}

// settingPath also takes a path as errors print it.
func settingPath(path string) string { return strings.TrimPrefix(path, "settings.") }

func newRecommendationsCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{Use: "recommendations", Short: "Show the steps that a server would take if told to", Args: takes(0, 0, "flags only")}
	return clientCommand(p, withAll(cmd), func(s *session, _ []string) error {
		return show(s, http.MethodGet, "/v1/recommendations", nil, render.Advice)
	})
}

func newApproveCommand(p Process) *cobra.Command {
	var approval api.Approval
	cmd := &cobra.Command{
		Use: "approve ID...", Short: "Have a server recheck recommendations and carry them out",
		Args: takes(1, math.MaxInt, "IDs from ballast recommendations"),
	}
	addAdmissionFlags(cmd.Flags(), &approval.Admission, "this costs the failover reserve")
	return clientCommand(p, cmd, func(s *session, args []string) error {
		approval.IDs = args
		return s.change(http.MethodPost, "/v1/recommendations/approve", approval, approval.DryRun)
	})
}

func newTokenCommand(p Process) *cobra.Command {
	const roles = "admin, read or agent"
	rotate := &cobra.Command{
		Use: "rotate ROLE", Short: "Replace the admin, read or agent token, and print the new one",
		Long: `Replace a role's token, and print the new one. The old one stops working at once,
and each server writes the new one into its folder. Agents that have joined carry on.`,
		Args: takes(1, 1, "a role: "+roles),
	}
	return group("token", "Rotate a server's tokens", clientCommand(p, rotate, func(s *session, args []string) error {
		if !slices.Contains(api.SharedRoles(), api.Role(args[0])) {
			return fmt.Errorf("there is no role %.20q; give %s", args[0], roles)
		}
		return show(s, http.MethodPost, "/v1/tokens/"+args[0]+"/rotate", nil, func(_ render.Screen, t *api.Token) error {
			_, err := fmt.Fprintln(s.Out, t.Token)
			return err
		})
	}))
}

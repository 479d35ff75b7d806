package cli

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/ballast/ballast/internal/api"
)

// maxServiceFile stays within what a server takes, even when most of the text needs escaping.
const maxServiceFile = 8 << 20

func newServiceCommand(p Process) *cobra.Command {
	remove := &cobra.Command{Use: "remove SERVICE", Short: "Stop a service and forget it", Args: takes(1, 1, "the name of a service")}
	return group("service", "Create, change, scale and remove a server's services",
		newServiceApplyCommand(p), newServiceScaleCommand(p),
		clientCommand(p, remove, func(s *session, args []string) error {
			return s.change(http.MethodDelete, pathOf("services", args[0]), nil, false)
		}))
}

func newServiceApplyCommand(p Process) *cobra.Command {
	var file api.ServiceFile
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Create or change the services of a cluster file",
		Long: `Create or replace the services of a cluster file, each of which has a command
under run, and take on its affinities and settings. Other services stay as they are.

Exit codes: 0 if it was taken, 1 if it would cost the failover reserve, 2 for bad
usage or input.`,
		Example: `  echo 'services: [{name: web, replicas: 2, run: exec sleep 1000}]' | ballast service apply -`,
		Args:    takes(1, 1, "one cluster file, or - for standard input"),
	}
	addAdmissionFlags(cmd.Flags(), &file.Admission, "this costs the failover reserve")
	return clientCommand(p, cmd, func(s *session, args []string) (err error) {
		if file.Text, err = readInput(p, args[0], textUpTo(maxServiceFile)); err != nil {
			return err
		}
		if file.Name = args[0]; file.Name == "-" {
			file.Name = stdinName
		}
		return s.change(http.MethodPost, "/v1/services", file, file.DryRun)
	})
}

func newServiceScaleCommand(p Process) *cobra.Command {
	var scale api.Scale
	cmd := &cobra.Command{
		Use: "scale SERVICE REPLICAS", Short: "Set the number of replicas in each partition",
		Args: takes(2, 2, "the name of a service, and a number of replicas or all"),
	}
	addAdmissionFlags(cmd.Flags(), &scale.Admission, "this costs the failover reserve")
	return clientCommand(p, cmd, func(s *session, args []string) error {
		scale.Replicas = args[1]
		return s.change(http.MethodPut, pathOf("services", args[0])+"/scale", scale, scale.DryRun)
	})
}

package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/live"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/internal/hostport"
	"github.com/logdirs/logdirs/kraft"
)

// reach is what a command does in each of the places where a broker can be.
type reach struct {
	// needsConfig says that a broker's directories on this machine must be given by -c.
	needsConfig bool
	// everyBroker lets the command take all of Kafka's brokers if --broker names none.
	everyBroker bool

	local   func(tool ondisk.Tool, args []string) error
	running func(brokers []live.Broker, args []string) error
}

// withBroker gives cmd the flags that say where the broker is, and has it run there.
func withBroker(cmd *cobra.Command, r reach) *cobra.Command {
	onThisMachine := withTool(cmd, mayHaveConfig, r.local).RunE
	flags := cmd.Flags()
	socket := flags.String("node", "", "the admin `SOCKET` of a running node")
	servers := flags.StringSlice("bootstrap-server", nil, "the `HOST:PORT` of one or more brokers of a running Kafka")
	commandConfig := flags.String("command-config", "", "with Kafka, the client properties `FILE` that gives TLS and SASL")
	id := flags.Int32("broker", 0, "with Kafka, the `ID` of the broker")
	timeout := flags.Duration("timeout", 30*time.Second, "with Kafka, how long to wait for each answer")
	cmd.MarkFlagsMutuallyExclusive("config", "node", "bootstrap-server")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := onlyWith(cmd, []string{"bootstrap-server"}, "command-config", "broker", "timeout", "throttle", "reassignment-json"); err != nil {
			return err
		}
		if err := onlyWith(cmd, []string{"node", "bootstrap-server"}, "parallel"); err != nil {
			return err
		}
		switch {
		case slices.Contains(args, ""):
			return usagef("an argument is empty")
		case flags.Changed("node") && *socket == "":
			return usagef("--node is empty: name the node's admin socket")
		case flags.Changed("node"):
			client := admin.NewClient(*socket)
			defer client.Close()
			return r.running([]live.Broker{live.NewNode(client)}, args)
		case flags.Changed("bootstrap-server"):
			kafka, err := dialKafka(cmd.Context(), *servers, *commandConfig, *timeout)
			if err != nil {
				return err
			}
			defer kafka.Close()
			ids := kafka.BrokerIDs
			if flags.Changed("broker") {
				ids = []int32{*id}
			} else if len(ids) != 1 && !r.everyBroker {
				return usagef("name one of the brokers %v with --broker", ids)
			}
			brokers := make([]live.Broker, len(ids))
			for i, id := range ids {
				brokers[i], err = kafka.Broker(id)
				if err != nil {
					return err
				}
			}
			return r.running(brokers, args)
		case r.needsConfig && !flags.Changed("config"):
			return usagef("name the broker's server.properties with -c, or a running broker with --node or --bootstrap-server")
		}
		return onThisMachine(cmd, args)
	}
	return cmd
}

// onlyWith refuses any of the flags, unless one of those that they need is given too.
func onlyWith(cmd *cobra.Command, needed []string, flags ...string) error {
	given := cmd.Flags().Changed
	if i := slices.IndexFunc(flags, given); i >= 0 && !slices.ContainsFunc(needed, given) {
		return usagef("--%s needs --%s", flags[i], strings.Join(needed, " or --"))
	}
	return nil
}

func dialKafka(ctx context.Context, servers []string, commandConfig string, timeout time.Duration) (*live.Kafka, error) {
	servers, err := kafkaAddresses("bootstrap-server", servers, timeout)
	if err != nil {
		return nil, err
	}
	security, err := clientSecurity(commandConfig)
	if err != nil {
		return nil, err
	}
	return live.DialKafka(ctx, servers, security, timeout)
}

// kafkaAddresses checks the addresses that a flag gives, and the time to wait for them.
func kafkaAddresses(flag string, given []string, timeout time.Duration) (addrs []string, err error) {
	for _, addr := range given {
		addr = strings.TrimSpace(addr)
		if host, _, err := hostport.Split(addr); err != nil || host == "" {
			return nil, usagef("--%s has %q: want HOST:PORT", flag, addr)
		}
		addrs = append(addrs, addr)
	}
	switch {
	case len(addrs) == 0:
		return nil, usagef("--%s is empty: want HOST:PORT", flag)
	case timeout <= 0:
		return nil, usagef("--timeout is %s: want more", timeout)
	}
	return addrs, nil
}

func clientSecurity(commandConfig string) (kraft.ClientSecurity, error) {
	if commandConfig == "" {
		return kraft.ClientSecurity{}, nil
	}
	security, err := kraft.ReadClientSecurity(commandConfig)
	return security, errors.WithMessage(err, "cannot use --command-config")
}

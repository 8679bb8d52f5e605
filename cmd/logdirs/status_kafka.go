package main

import (
	"context"
	"log/slog"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/kraft"
)

// orKafkaControllers lets a command of [withQuorum] read Kafka's metadata log instead.
func orKafkaControllers(cmd *cobra.Command, show func(clusterStatus) error) *cobra.Command {
	flags, onQuorum := cmd.Flags(), cmd.RunE
	controllers := flags.StringSlice("bootstrap-controller", nil, "the `HOST:PORT` of one or more of Kafka's controllers")
	commandConfig := flags.String("command-config", "", "with --bootstrap-controller, the client properties `FILE` that gives TLS and SASL")
	serverConfig := flags.StringP("config", "c", "", "a Kafka broker's server.properties `FILE`, which names the controllers and logs in to them")
	overrides := overrideFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("controllers", "bootstrap-controller", "config")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := onlyWith(cmd, []string{"bootstrap-controller"}, "command-config"); err != nil {
			return err
		}
		if flags.Changed("controllers") {
			return onQuorum(cmd, args)
		}
		if err := onlyWith(cmd, []string{"controllers"}, "tls-ca"); err != nil {
			return err
		}
		timeout, _ := flags.GetDuration("timeout")
		var cfg kraft.Config
		switch {
		case flags.Changed("config"):
			var err error
			cfg, err = kraft.ReadConfig(*serverConfig, *overrides...)
			if err != nil {
				return errors.WithMessage(err, "cannot use the configuration")
			}
		case flags.Changed("bootstrap-controller"):
			addrs, err := kafkaAddresses("bootstrap-controller", *controllers, timeout)
			if err != nil {
				return err
			}
			security, err := clientSecurity(*commandConfig)
			if err != nil {
				return err
			}
			cfg = kraft.Config{Controllers: addrs, TLS: security.TLS, SASL: security.SASL}
		default:
			return usagef("name the controllers with --controllers, or Kafka's with --bootstrap-controller or -c")
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, errors.Errorf("the metadata log was not read within %s: see --timeout", timeout))
		defer cancel()
		status, err := kafkaStatus(ctx, cfg)
		if err != nil {
			return err
		}
		return show(status)
	}
	return cmd
}

// kafkaStatus reads the metadata log up to its present end.
func kafkaStatus(ctx context.Context, cfg kraft.Config) (status clusterStatus, err error) {
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.ClusterID, err = kraft.AskClusterID(ctx, cfg)
	if err != nil {
		return status, err
	}
	client, err := kraft.New(cfg)
	if err != nil {
		return status, err
	}
	defer client.Close()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var counted *census
	err = client.Watch(watching, assignment.Scope{All: true}, func(u assignment.Update) {
		if counted == nil {
			counted = newCensus()
			counted.add(u)
			stop()
		}
	})
	switch {
	case counted != nil:
		status = counted.describe(nil)
		status.fromKafka = true
		return status, nil
	case ctx.Err() != nil:
		return status, context.Cause(ctx)
	}
	return status, err
}

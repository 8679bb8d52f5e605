package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

// A process that has a file open on a hung disk cannot start another: the child inherits the file and
// has to close it, which on NFS and FUSE waits for the disk. So watch starts a second process before it
// opens anything there. That one prints the changes and runs the operator's command.

const runnerName = "watch-runner"

// reaction is the first message to the runner. The command is among its arguments.
type reaction struct {
	Command        []string `json:"-"`
	On             []string
	Timeout, Retry time.Duration
}

// change is each later message.
type change struct {
	// Dir is bytes, since a path need not be UTF-8.
	Dir              []byte
	ID, Event, Cause string
	// Quiet changes are only printed.
	Quiet bool
}

// runner is watch's end of that process.
type runner struct {
	input   *os.File
	encoder *json.Encoder
	ended   chan struct{}
}

func startRunner(cmd *cobra.Command, r reaction) (*runner, error) {
	if len(r.Command) > 0 {
		if _, err := exec.LookPath(r.Command[0]); err != nil {
			return nil, usagef("cannot run the command, which is not given to a shell: %v", err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process := exec.Command(self, append([]string{runnerName, "--"}, r.Command...)...)
	process.Stdin, process.Stdout, process.Stderr = theirs, cmd.OutOrStdout(), cmd.ErrOrStderr()
	if err := process.Start(); err != nil {
		ours.Close()
		return nil, errors.WithMessage(err, "start the process that runs the command")
	}
	started := &runner{input: ours, encoder: json.NewEncoder(ours), ended: make(chan struct{})}
	go func() {
		_ = process.Wait() // It has said why.
		close(started.ended)
	}()
	_ = started.encoder.Encode(r) // It fails only if the process has ended, which the caller sees.
	return started, nil
}

func (r *runner) tell(c change) { _ = r.encoder.Encode(c) } // Likewise.

// close waits for the commands that are running.
func (r *runner) close() {
	r.input.Close()
	<-r.ended
}

func watchRunnerCommand() *cobra.Command {
	return &cobra.Command{Use: runnerName, Hidden: true, RunE: func(cmd *cobra.Command, args []string) error {
		// It ends when watch does. Catching the signals, unlike ignoring them, is not inherited.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
		input := json.NewDecoder(cmd.InOrStdin())
		r := reactor{cmd: cmd, reaction: reaction{Command: args}, lines: make(chan string, 1024)}
		if err := input.Decode(&r.reaction); err != nil {
			return usagef("only logdirs watch starts this command")
		}
		r.run(input)
		return nil
	}}
}

// reactor is the runner's own end.
type reactor struct {
	reaction
	cmd *cobra.Command
	// lines wait to be printed. The output may go to the disk that hangs, so nothing waits for it.
	lines chan string
}

func (r *reactor) run(input *json.Decoder) {
	var printing, commands sync.WaitGroup
	printing.Go(func() {
		for line := range r.lines {
			say(r.cmd, "%s", line)
		}
	})
	// superseded ends the repeats for a directory's last change, and turns keeps a disk that flaps from
	// piling up commands.
	superseded, turns := map[string]context.CancelFunc{}, map[[2]string]chan struct{}{}
	for {
		var c change
		if input.Decode(&c) != nil {
			break
		}
		dir := string(c.Dir)
		r.print(c, "is "+c.Event, c.Cause)
		if cancel := superseded[dir]; cancel != nil {
			cancel()
		}
		if c.Quiet || len(r.Command) == 0 || !slices.Contains(r.On, c.Event) {
			continue
		}
		key := [2]string{dir, c.Event}
		if turns[key] == nil {
			turns[key] = make(chan struct{}, 1)
		}
		turn := turns[key]
		lasting, cancel := context.WithCancel(context.Background())
		superseded[dir] = cancel
		commands.Go(func() { r.react(lasting, c, turn) })
	}
	for _, cancel := range superseded {
		cancel()
	}
	commands.Wait()
	close(r.lines)
	printing.Wait()
}

// react runs the command until it succeeds, or the condition has passed.
func (r *reactor) react(lasting context.Context, c change, turn chan struct{}) {
	select {
	case turn <- struct{}{}: // However short the condition, a command that can run does.
	default:
		select {
		case turn <- struct{}{}:
		case <-lasting.Done():
			return
		}
	}
	defer func() { <-turn }()
	for {
		err := r.runCommand(c)
		if err == nil {
			r.print(c, "was "+c.Event+", and the command has run", "")
			return
		}
		r.print(c, "was "+c.Event+", and the command failed", err.Error())
		select {
		case <-time.After(r.Retry):
		case <-lasting.Done():
			return
		}
	}
}

func (r *reactor) runCommand(c change) error {
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, r.Command[0], r.Command[1:]...)
	command.Env = append(os.Environ(), "LOGDIRS_EVENT="+c.Event, "LOGDIRS_DIR="+string(c.Dir), "LOGDIRS_DIR_ID="+c.ID, "LOGDIRS_CAUSE="+printable(c.Cause))
	command.Stdout, command.Stderr = r.cmd.OutOrStdout(), r.cmd.ErrOrStderr()
	err := command.Run()
	if err != nil && ctx.Err() != nil {
		return errors.Errorf("it ran for more than %s", r.Timeout)
	}
	return err
}

func (r *reactor) print(c change, what, cause string) {
	line := time.Now().Format(time.RFC3339) + " " + string(c.Dir) + " " + what
	if cause != "" {
		line += ": " + cause
	}
	select {
	case r.lines <- line:
	default:
	}
}

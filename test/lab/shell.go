package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"okenode/test/lab/image"
	"okenode/test/lab/process"
)

const connectLimit = time.Minute

// Run runs a bash script as root and returns its standard output and error
// together. On failure the error holds that output and wraps *ssh.ExitError.
func (g *Guest) Run(ctx context.Context, script string) (output string, err error) {
	return g.run(ctx, script, nil)
}

// Stream is Run with the output written to w as it comes. Cancelling ctx drops the SSH connection.
func (g *Guest) Stream(ctx context.Context, script string, w io.Writer) error {
	return g.shell.run(ctx, script, nil, w)
}

// Write makes a file in the guest, and its folders.
func (g *Guest) Write(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	quoted := "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	_, err := g.run(ctx, fmt.Sprintf("install -D -T -m %o /dev/stdin %s", mode.Perm(), quoted), bytes.NewReader(data))
	return err
}

// SSHCommand is a command line with which a person can log in.
func (g *Guest) SSHCommand() string {
	return fmt.Sprintf("ssh -i %s -p %d -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR root@127.0.0.1",
		g.image.UserKey, g.shell.port)
}

func (g *Guest) run(ctx context.Context, script string, input io.Reader) (string, error) {
	var output strings.Builder
	if err := g.shell.run(ctx, script, input, &output); err != nil {
		return output.String(), fmt.Errorf("in the guest: %s: %w\n%s", script, err, output.String())
	}
	return output.String(), nil
}

// shell gives each running script a connection of its own, and keeps one for
// the next script, because a handshake takes the guest most of a second.
type shell struct {
	port   int
	config *ssh.ClientConfig
	idle   chan *ssh.Client
}

func newShell(img image.Image) (*shell, error) {
	user, userErr := readKey(img.UserKey)
	host, hostErr := readKey(img.HostKey)
	ports, portErr := process.FreePorts(1)
	if err := errors.Join(userErr, hostErr, portErr); err != nil {
		return nil, err
	}
	config := &ssh.ClientConfig{
		User:            "root",
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(user)},
		HostKeyCallback: ssh.FixedHostKey(host.PublicKey()),
		Config:          ssh.Config{Ciphers: []string{ssh.CipherChaCha20Poly1305}}, // The guest's CPU has no AES.
	}
	return &shell{port: ports[0], config: config, idle: make(chan *ssh.Client, 1)}, nil
}

func readKey(path string) (ssh.Signer, error) {
	key, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(key)
}

func (s *shell) run(ctx context.Context, script string, input io.Reader, output io.Writer) error {
	client, session, err := s.open(ctx)
	if err != nil {
		return errors.Join(ctx.Err(), err)
	}
	keep := context.AfterFunc(ctx, func() { hangUp(client) })
	session.Stdin, session.Stdout = input, output
	err = session.Run("exec 2>&1\n" + script)
	hangUp(session)
	if !keep() {
		return ctx.Err()
	}
	select {
	case s.idle <- client:
	default:
		hangUp(client)
	}
	return err
}

// open starts a session on the idle connection if that still works, else on a new one.
func (s *shell) open(ctx context.Context) (*ssh.Client, *ssh.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	select {
	case client := <-s.idle:
		if session, err := newSession(ctx, client); err == nil {
			return client, session, nil
		}
	default:
	}
	client, err := s.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	session, err := newSession(ctx, client)
	return client, session, err
}

func (s *shell) connect(ctx context.Context) (*ssh.Client, error) {
	address := fmt.Sprint("127.0.0.1:", s.port)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	secured, channels, requests, err := ssh.NewClientConn(conn, address, s.config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(secured, channels, requests), nil
}

// newSession closes the client if it fails.
func newSession(ctx context.Context, client *ssh.Client) (*ssh.Session, error) {
	defer context.AfterFunc(ctx, func() { hangUp(client) })()
	session, err := client.NewSession()
	if err != nil {
		hangUp(client)
	}
	return session, err
}

func (s *shell) disconnect() {
	select {
	case client := <-s.idle:
		hangUp(client)
	default:
	}
}

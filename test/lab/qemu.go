package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"okenode/test/lab/image"
	"okenode/test/standin/joinservice"
)

const (
	qemuProgram  = "qemu-system-x86_64"
	monitorLimit = 2 * time.Minute
)

// machineArgs describes the machine that a snapshot depends on. Paths are relative to the guest's folder.
func machineArgs(img image.Image) []string {
	args := []string{
		"-accel", "tcg,thread=multi", "-machine", "q35,sata=off,smbus=off,i8042=off", "-cpu", "Nehalem", "-smp", "2", "-m", "3072",
		"-nodefaults", "-display", "none", "-kernel", img.Kernel, "-initrd", img.Initrd,
		// Now and then a boot panics on an int3, when one emulated core runs code that the other
		// is patching. With panic=-1 the guest starts again instead of hanging.
		"-append", "console=ttyS0 quiet panic=-1 net.ifnames=0 " +
			"mitigations=off init_on_alloc=0 audit=0 apparmor=0 cryptomgr.notests no_timer_check tsc=reliable",
		// The host's cache outlives a killed QEMU, so waiting for the host's disk would add nothing.
		"-drive", "if=virtio,cache=unsafe,file=" + rootDisk,
		"-drive", "if=virtio,format=raw,readonly=on,file=seed.img",
		"-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=lab,romfile=",
		"-chardev", "file,id=console,path=console.log,append=on", "-serial", "chardev:console",
		"-qmp", "unix:qmp.sock,server=on,wait=off",
	}
	for i, serial := range diskSerials {
		args = append(args, "-device", fmt.Sprintf("pcie-root-port,id=slot-%s,chassis=%d", serial, i+1))
	}
	return args
}

// networkArgs closes the network: the guest reaches the lab's ports and nothing else.
func networkArgs(sshPort int) []string {
	netdev := fmt.Sprintf("user,id=lab,restrict=on,ipv6=off,net=192.0.2.0/24,hostfwd=tcp:127.0.0.1:%d-%s:22", sshPort, NodeName)
	for _, port := range []string{apiPort, joinservice.Port, filesPort, metadataPort} {
		netdev += fmt.Sprintf(",guestfwd=tcp:%s:%s-cmd:socat -lf socat.log - UNIX-CONNECT:../%[2]s.sock", Endpoint, port)
	}
	return []string{"-netdev", netdev}
}

// monitor runs a command of QEMU's human monitor, where any output is an error.
func (g *Guest) monitor(ctx context.Context, command string) error {
	return g.monitorUntil(ctx, command, func(m qmpMessage) bool { return m.ID == "command" })
}

// removeDevice waits until the guest has let go of the device.
func (g *Guest) removeDevice(ctx context.Context, id string) error {
	return g.monitorUntil(ctx, "device_del "+id, func(m qmpMessage) bool { return m.Event == "DEVICE_DELETED" && m.Data.Device == id })
}

type qmpMessage struct {
	ID     string
	Return json.RawMessage
	Error  struct{ Desc string }
	Event  string
	Data   struct{ Device string }
}

func (g *Guest) monitorUntil(ctx context.Context, command string, done func(qmpMessage) bool) error {
	ctx, cancel := context.WithTimeout(ctx, monitorLimit)
	defer cancel()
	conn, err := net.Dial("unix", g.path("qmp.sock"))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { hangUp(conn) })

	const request = `{"execute": "qmp_capabilities"} {"id": "command", "execute": "human-monitor-command", "arguments": {"command-line": %q}}`
	if _, err := fmt.Fprintf(conn, request, command); err != nil {
		return err
	}
	for replies := json.NewDecoder(conn); ; {
		var message qmpMessage
		if err := replies.Decode(&message); err != nil {
			return fmt.Errorf("QEMU's %s: %w", command, errors.Join(ctx.Err(), err))
		}
		if message.ID == "command" && string(message.Return) != `""` {
			return fmt.Errorf("QEMU's %s: %s%s", command, message.Return, message.Error.Desc)
		}
		if done(message) {
			return nil
		}
	}
}

// Command demo boots a blank machine with okenode's user data, and shows it become a node, prove its GPUs
// and contain a fault.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"okenode/test/cluster"
	"okenode/test/lab"
	"okenode/test/scenario"
)

var started = time.Now()

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func heading(text string) { fmt.Printf("\n== [%v] %s\n", time.Since(started).Round(time.Second), text) }

func run(ctx context.Context) (err error) {
	heading("A real control plane, and stand-ins for Oracle's `oke`, repository and metadata, and for the GPUs")
	l, err := lab.New(ctx, os.Stdout)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	userData, err := scenario.UserData(ctx, l, "build/demo")
	if err != nil {
		return err
	}
	heading(fmt.Sprintf("Booting a blank machine with the %d bytes that `okenode cloud-init` printed", len(userData)))
	guest, err := l.Boot(ctx, userData)
	if err != nil {
		return err
	}
	err = show(ctx, l, guest)
	if os.Getenv("KEEP") == "1" && ctx.Err() == nil {
		heading("The node stays until you press Ctrl-C. From another terminal:")
		kubectl, findErr := cluster.Program(ctx, "kubectl")
		fmt.Printf("  %s\n  %s --kubeconfig %s get nodes\n", guest.SSHCommand(), kubectl, l.Cluster.Kubeconfig)
		<-ctx.Done()
		return errors.Join(err, findErr)
	}
	return err
}

func show(ctx context.Context, l *lab.Lab, guest *lab.Guest) error {
	if err := followJoin(ctx, l, guest); err != nil {
		return err
	}
	d := demo{lab: l, guest: guest}
	d.showNode(ctx)
	d.showDiag(ctx)
	d.showFault(ctx)
	d.showCordon(ctx)
	return errors.Join(d.errs...)
}

const node = "node/" + lab.NodeName

// followJoin prints the guest's journal until it is a node that runs a pod.
func followJoin(ctx context.Context, l *lab.Lab, guest *lab.Guest) error {
	heading("journalctl -f -u okenode")
	following, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { // it ends by being cancelled
		_ = guest.Stream(following, "journalctl -f -n all -o short -u okenode -u okenode-install", os.Stdout)
	})
	out, err := guest.Run(ctx, scenario.AwaitNode)
	if err == nil {
		err = scenario.RunPod(ctx, l, "hello")
	} else {
		fmt.Print(out)
	}
	stop()
	wg.Wait()
	if err != nil {
		return err
	}
	_, err = l.Cluster.Kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=2m", node)
	return err
}

// demo prints what its commands print, and goes on after an error.
type demo struct {
	lab   *lab.Lab
	guest *lab.Guest
	errs  []error
}

func (d *demo) display(out string, err error) {
	fmt.Print(out)
	d.errs = append(d.errs, err)
}

func (d *demo) kubectl(ctx context.Context, args ...string) {
	d.display(d.lab.Cluster.Kubectl(ctx, args...))
}

func (d *demo) onGuest(ctx context.Context, script string) { d.display(d.guest.Run(ctx, script)) }

// kubectl's output formats for what okenode has put on the Node.
const (
	annotations = `go-template={{range $k, $v := .metadata.annotations}}` +
		`{{if eq (printf "%.10s" $k) "okenode.io"}}{{$k}}: {{printf "%.150s" $v}}` +
		`{{if gt (len $v) 150}}... ({{len $v}} bytes){{end}}{{"\n"}}{{end}}{{end}}`
	conditions = `go-template={{range .status.conditions}}` +
		`{{if eq .type "GPUHealthy" "RDMAHealthy" "StorageHealthy" "RuntimeHealthy"}}` +
		`{{printf "%-15s %-6s %s" .type .status .reason}}` +
		`{{if ne .status "True"}}{{"\n    "}}{{.message}}{{end}}{{"\n"}}{{end}}{{end}}`
)

func (d *demo) showNode(ctx context.Context) {
	heading("kubectl get nodes")
	d.kubectl(ctx, "get", "nodes")
	heading("The Node's annotations")
	d.kubectl(ctx, "get", node, "-o", annotations)
	heading("okenode status")
	d.onGuest(ctx, "okenode status")
	heading("A pod, running from the array")
	d.kubectl(ctx, "get", "pods", "-o", "wide")
	d.onGuest(ctx, "echo; findmnt -l -t xfs -o TARGET,SOURCE; echo; "+scenario.PodFiles)
	heading("The Node's conditions")
	d.kubectl(ctx, "get", node, "-o", conditions)
}

// showDiag repeats what the daemon did before it lifted the join's cordon. The pod has no GPU, and so is no tenant.
func (d *demo) showDiag(ctx context.Context) {
	heading("okenode diag, on stand-in GPUs whose speeds are a model's")
	d.onGuest(ctx, "okenode diag 2>&1")
}

func (d *demo) showFault(ctx context.Context) {
	drill := "echo '" + scenario.Xid79 + "' >/dev/kmsg"
	heading("A GPU falls off the bus, as a drill: " + drill)
	d.onGuest(ctx, drill)
	d.kubectl(ctx, "wait", "--for=condition=GPUHealthy=False", "--timeout=1m", node)
	d.kubectl(ctx, "get", node, "-o", conditions)
	heading("okenode check --verbose")
	d.onGuest(ctx, "okenode check --verbose; [ $? = 1 ]")
}

func (d *demo) showCordon(ctx context.Context) {
	heading("The node is cordoned: its pod runs on, and a new one stays off")
	d.kubectl(ctx, "wait", "--for=jsonpath={.spec.unschedulable}=true", "--timeout=1m", node)
	d.onGuest(ctx, "okenode status; [ $? = 1 ]")
	d.errs = append(d.errs, scenario.CreatePod(ctx, d.lab, "next"), scenario.AwaitUnschedulable(ctx, d.lab, "next"))
	d.kubectl(ctx, "get", "nodes,pods")
	d.kubectl(ctx, "get", "pod", "next", "-o", `jsonpath={"\n"}next: {.status.conditions[0].message}{"\n"}`)
}

//go:build e2e && full

package e2e

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/cluster"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
	"okenode/test/scenario"
)

const ansibleVersion = "2.19.3"

// controlNode is a folder in which real Ansible runs the playbook.
type controlNode struct{ program, dir, playbook string }

func newControlNode(t *testing.T, files map[string]string) controlNode {
	c := controlNode{
		program: must(cluster.CondaEntry(t.Context(), "ansible-playbook",
			"ansible-"+ansibleVersion, "ansible-core="+ansibleVersion))(t),
		dir:      must(os.MkdirTemp("", "ansible"))(t), // SSH's socket needs a short path
		playbook: must(filepath.Abs(root + "/packaging/ansible/from-slurm.yaml"))(t),
	}
	t.Cleanup(func() { _ = os.RemoveAll(c.dir) })
	// The emulated guest is slow to answer.
	files["ansible.cfg"] = "[defaults]\ntimeout = 120\n[connection]\npipelining = true\n"
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

// play returns all that Ansible prints. Programs in the folder come first in PATH.
func (c controlNode) play(ctx context.Context, args ...string) (string, error) {
	cmd := process.Command(ctx, c.program,
		append([]string{"-i", "inventory", c.playbook, "-e", "okenode_hosts=compute"}, args...)...)
	cmd.Dir = c.dir
	cmd.Env = append(cmd.Environ(), "PATH="+c.dir+":"+os.Getenv("PATH"), "LC_ALL=C.UTF-8", "ANSIBLE_CONFIG=ansible.cfg",
		"ANSIBLE_HOME="+c.dir, "ANSIBLE_SSH_CONTROL_PATH_DIR="+c.dir)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// controlNodeOf lists the guest twice, as gpu-1 and gpu-2, so that there is a second batch.
func controlNodeOf(n *node) controlNode {
	n.ok(image.InstallOnHost(n.Context(), io.Discard, "openssh-client"))
	ssh := strings.Fields(n.guest.SSHCommand())
	return newControlNode(n.T, map[string]string{
		"cluster.yaml":      scenario.Config(n.lab),
		"okenode_amd64.deb": string(must(os.ReadFile(root + "/" + scenario.Package))(n.T)),
		"inventory": `[compute]
gpu-[1:2]
[compute:vars]
ansible_host=127.0.0.1
ansible_user=root
ansible_python_interpreter=/usr/bin/python3
ansible_ssh_common_args=-F /dev/null ` + strings.Join(ssh[1:len(ssh)-1], " "),
	})
}

var recapLine = regexp.MustCompile(`(?m)^(gpu-\d) +: ok=\d+ +(changed=\d+) +unreachable=0 +(failed=\d+)`)

// recap has a line such as "gpu-1 changed=2 failed=0" for each machine that Ansible has reached.
func recap(output string) string {
	var lines []string
	for _, match := range recapLine.FindAllStringSubmatch(output, -1) {
		lines = append(lines, strings.Join(match[1:], " "))
	}
	return strings.Join(lines, "\n")
}

func TestThePlaybookMovesSlurmNodesInBatches(t *testing.T) {
	n := newNode(t)
	n.guest = must(n.lab.Restore(t.Context()))(t)
	ansible := controlNodeOf(n)
	n.scratch("raid10")
	n.script("slurm.sh")
	job := n.sh(`cd /mnt/localdisk; runuser -u nobody -- sbatch --parsable --job-name train --time 90 \
		--wrap 'until [ -e last-batch ]; do sleep 2; done; echo trained >model'`)
	n.eventually("the job to run", func() bool { return n.sh("squeue -h -o %T") == "RUNNING" })
	const adopt = "--extra-vars=okenode_existing_disks=adopt"
	stillInSlurm := func(n *node) {
		n.equal("the node in Slurm", n.sh(slurmState), "mixed none")
		n.sh("test ! -e /etc/okenode/config.yaml")
	}

	n.part("a blocked machine stays in Slurm, and the next batch is not begun", func(n *node) {
		out, err := ansible.play(n.Context())
		if err == nil {
			n.Error("the playbook did not fail")
		}
		n.contains(out, "/mnt/localdisk", "--existing-disks adopt")
		n.equal("the recap of\n"+out, recap(out), "gpu-1 changed=2 failed=1")
		stillInSlurm(n)
	})
	n.part("the plan alone shows the job, and changes nothing", func(n *node) {
		out, err := ansible.play(n.Context(), adopt, "--tags=plan", "--limit=gpu-1")
		n.contains(out, "drain compute-7 in Slurm", "job "+job+" (train of nobody")
		n.equal("the recap of\n"+out, recap(out), "gpu-1 changed=0 failed=0")
		n.ok(err)
		stillInSlurm(n)
	})
	n.part("the move waits for the job, and passes over a machine that is Ready", func(n *node) {
		// The job ends only once the node has been drained for it.
		n.sh(`systemd-run --quiet sh -c 'until sinfo -h -o %T | grep -q draining; do sleep 5; done
			sleep 10; touch /mnt/localdisk/last-batch'`)
		out, err := ansible.play(n.Context(), adopt)
		if err != nil {
			n.Fatalf("%v:\n%s", err, out)
		}
		n.contains(recap(out), "gpu-2 changed=0 failed=0")
		n.awaitPhase(report.Ready)
		n.contains(n.sh("scontrol show job "+job+"; cat /mnt/localdisk/model"), "JobState=COMPLETED", "trained")
		n.intact()
	})
}

// Here the machines are names in one folder, and stand-ins take the place of rpm and okenode.
func TestThePlaybookDrainsNoneOfABatchUntilAllOfItsDryRunsPass(t *testing.T) {
	ansible := newControlNode(t, map[string]string{
		"cluster.yaml": "", "okenode.rpm": "",
		"rpm": `#!/bin/sh
[ -e "$3.tried" ] || { touch "$3.tried"; echo "error: can't create transaction lock" >&2; exit 1; }`,
		"okenode": `#!/bin/sh
case "$*" in status* | *gpu-2.yaml*) exit 1 ;; *--dry-run) ;; *) touch "$0.moved" ;; esac`,
		"inventory": `[compute]
gpu-[1:3]
[compute:vars]
ansible_connection=local
ansible_become=false
ansible_python_interpreter={{ ansible_playbook_python }}
ansible_remote_tmp={{ inventory_dir }}/tmp`,
		"settings.yaml": `okenode_batches: [2]
okenode_package: okenode.rpm
package_there: "{{ inventory_dir }}/{{ inventory_hostname }}.rpm"
config_there: "{{ inventory_dir }}/{{ inventory_hostname }}.yaml"`,
	})
	out, err := ansible.play(t.Context(), "--extra-vars=okenode_hosts=comptue")
	if err == nil || !strings.Contains(out, "matches no machine") {
		t.Errorf("a mistyped group is not refused:\n%s", out)
	}
	out, err = ansible.play(t.Context(), "--extra-vars=@settings.yaml")
	if err == nil || recap(out) != "gpu-1 changed=2 failed=0\ngpu-2 changed=2 failed=1" {
		t.Errorf("only gpu-2 should fail, once the package manager's lock is free, and gpu-3 be left alone:\n%s", out)
	}
	if _, err := os.Stat(ansible.dir + "/okenode.moved"); err == nil {
		t.Errorf("a machine was moved:\n%s", out)
	}
}

# Moves Slurm nodes to OKE in batches. It stops at the first batch with a machine that does not become Ready,
# and a second run passes over the machines that are Ready.
#
#   ansible-playbook -i INVENTORY from-slurm.yaml -e okenode_hosts=compute -e okenode_existing_disks=adopt
#
# With `--tags plan` it installs the package, which starts nothing, and shows each machine's dry run.
#
#   okenode_hosts            the machines, as a pattern of the inventory; required
#   okenode_existing_disks   refuse, adopt or leave; if unset, the config decides
#   okenode_package          the .deb or .rpm; default okenode_amd64.deb, in the current directory
#   okenode_config           the config, with the CA in it as `okenode init` prints it; default cluster.yaml
#   okenode_batches          the batches' sizes, of which the last repeats; default [1, 16]
#   okenode_wait_hours       how long to wait for a machine's jobs and its join; default 48
- name: Move machines from Slurm to OKE
  # Ansible itself would call a run on no machine a success.
  hosts: >-
    {{ okenode_hosts if query('ansible.builtin.inventory_hostnames', okenode_hosts)
       else undef(hint='okenode_hosts matches no machine of the inventory') }}
  serial: "{{ okenode_batches | default([1, 16]) }}"
  any_errors_fatal: true
  gather_facts: false
  become: true
  vars:
    # Ansible would look for a relative path beside the playbook.
    here: "{{ lookup('ansible.builtin.env', 'PWD') }}"
    package_here: "{{ [here, okenode_package | default('okenode_amd64.deb') | expanduser] | path_join }}"
    config_here: "{{ [here, okenode_config | default('cluster.yaml') | expanduser] | path_join }}"
    is_rpm: "{{ package_here.endswith('.rpm') }}"
    package_there: "/root/okenode.{{ is_rpm | ternary('rpm', 'deb') }}"
    config_there: /root/okenode-cluster.yaml
    disk_flags: "{{ ['--existing-disks', okenode_existing_disks] if okenode_existing_disks is defined else [] }}"
    join: "{{ ['okenode', 'join', '--config', config_there, '--from-slurm'] + disk_flags }}"
  tasks:
    - name: See whether the machine has moved already
      tags: [plan]
      ansible.builtin.command: okenode status --output json
      register: before
      check_mode: false
      changed_when: false
      failed_when: false # okenode may not be installed yet

    - name: Move the machine
      when: before.rc != 0 or (before.stdout | from_json).phase != 'Ready'
      block:
        - name: Copy the package and the config
          tags: [plan]
          ansible.builtin.copy:
            src: "{{ item.src }}"
            dest: "{{ item.dest }}"
            mode: "0600"
          loop:
            - {src: "{{ package_here }}", dest: "{{ package_there }}"}
            - {src: "{{ config_here }}", dest: "{{ config_there }}"}
          diff: false # the config may have a mirror's password

        # Not the apt module, which needs python3-apt and working sources. A Slurm image may have neither.
        - name: Install the package
          tags: [plan]
          ansible.builtin.command:
            argv: "{{ (is_rpm | ternary(rpm, dpkg)) + [package_there] }}"
          vars:
            rpm: [rpm, --upgrade, --verbose]
            dpkg: [dpkg, --install, --skip-same-version]
          environment: {LC_ALL: C}
          register: install
          changed_when: "'already installed' not in install.stdout + install.stderr"
          failed_when: install.rc != 0 and 'already installed' not in install.stdout + install.stderr
          # Unattended upgrades may have the lock.
          until: install.rc == 0 or install.stderr is not search('\\block(ed)?\\b')
          retries: 60
          delay: 10

        - name: Plan the move, which changes nothing
          tags: [plan]
          ansible.builtin.command:
            argv: "{{ join + ['--dry-run'] }}"
          register: plan
          changed_when: false
          failed_when: false # the next task shows why, legibly

        - name: Show the plan, with the jobs that the move waits for
          tags: [plan]
          ansible.builtin.debug:
            msg: "{{ plan.stdout_lines + plan.stderr_lines }}"
          failed_when: plan.rc != 0
          when: plan is not skipped

        # The daemon does the work, so it goes on if this wait ends.
        - name: Drain in Slurm, wait for the jobs, and join; `okenode status` on the machine shows how far it is
          ansible.builtin.command:
            argv: "{{ join }}"
          async: "{{ (okenode_wait_hours | default(48) | float * 3600) | int }}"
          poll: 20
          changed_when: true
          when: not ansible_check_mode

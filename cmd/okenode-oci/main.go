// Command okenode-oci answers one of okenode's questions to OCI's API, as the instance, and prints JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"okenode/probes/host"
	"okenode/probes/oci"
	"okenode/probes/oci/sdk"
	"okenode/probes/result"
)

const usage = "usage, by okenode on an OCI instance: okenode-oci cluster CLUSTER | maintenance COMPARTMENT INSTANCE"

func main() {
	args := os.Args[1:]
	asksCluster := len(args) == 2 && args[0] == "cluster"
	asksMaintenance := len(args) == 3 && args[0] == "maintenance"
	understood := asksCluster || asksMaintenance
	if !understood || !oci.IsInstance(host.Live()) {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	ctx, cancel := context.WithTimeout(context.Background(), oci.Deadline)
	defer cancel()
	answer, err := ask(ctx, args)
	if err != nil {
		answer = oci.Answer{Problem: result.Of(err, result.Waiting, oci.ReasonOCIUnavailable)}
	}
	_ = json.NewEncoder(os.Stdout).Encode(answer) // okenode reports an answer that it cannot read
}

func ask(ctx context.Context, args []string) (answer oci.Answer, err error) {
	id, err := sdk.Instance(ctx)
	if err != nil {
		return answer, err
	}
	if args[0] == "cluster" {
		answer.Cluster, err = findCluster(ctx, id, args[1])
	} else {
		answer.Events, err = listMaintenance(ctx, id, args[1], args[2])
	}
	return answer, err
}

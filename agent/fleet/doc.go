// Package fleet judges machines from their Nodes, and decides how a roll takes them out of service and back.
//
// It only decides. It calls no API, reads no clock, never blocks and prints nothing, so that a command on a
// laptop and an unattended controller can drive the same logic. A driver:
//
//  1. turns Nodes and instances into judged Machines, with Read and Assemble;
//  2. makes a Plan with Roll.Draft, and marks its Nodes with Roll.Enqueue;
//  3. asks Admit which machines may start;
//  4. for each of those, asks Next for an Act, carries it out, and calls Task.Record, until the act is final.
//
// What must survive the driver is on the Node, in a Mark and a Receipt. The daemon must not import this package.
package fleet

import "okenode/agent/fleet/codes"

// Reasons lists the reasons that only the fleet's verdicts give.
var Reasons = codes.Reasons

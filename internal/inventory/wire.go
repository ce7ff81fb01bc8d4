package inventory

import (
	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fields names the fields of a protobuf message that are worth decoding, by
// their numbers in k8s.io/api, which never change. Most of a real pod or node
// (managed fields, environment, volumes, images) is of no use here.
type fields []*fields

// whole keeps a field with all that is in it.
var whole = &fields{}

// prune appends to out the wanted part of a message.
func (f fields) prune(out, message []byte) ([]byte, error) {
	err := eachField(message, func(number protowire.Number, field, content []byte) (err error) {
		switch {
		case int(number) >= len(f) || f[number] == nil:
		case f[number] == whole:
			out = append(out, field...)
		default:
			// The length is not known yet. A varint may be padded, so four bytes are set aside for it.
			out = append(protowire.AppendTag(out, number, protowire.BytesType), 0, 0, 0, 0)
			start := len(out)
			out, err = f[number].prune(out, content)
			if err != nil {
				return err
			}
			n := len(out) - start
			// Each byte of a varint holds seven bits, lowest first. 0x80 says that another byte follows.
			copy(out[start-4:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n>>21) & 0x7f})
		}
		return nil
	})
	return out, err
}

// eachField visits each field of a message. field includes the tag. content is set if the field has a length.
func eachField(message []byte, visit func(number protowire.Number, field, content []byte) error) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var content []byte
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
		}
		if err := visit(number, message[:size], content); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}

// pruner decodes parts of messages. The generated code copies what it keeps, so one buffer serves them all.
type pruner struct{ buffer []byte }

func (p *pruner) decode(message []byte, wanted fields, into interface{ Unmarshal(data []byte) error }) (err error) {
	p.buffer, err = wanted.prune(p.buffer[:0], message)
	if err != nil {
		return err
	}
	return into.Unmarshal(p.buffer)
}

// eachItem decodes the metadata of any built-in list, and visits its items undecoded.
func eachItem(list []byte, meta *metav1.ListMeta, visit func(item []byte) error) error {
	const metadata, items = 1, 2
	return eachField(list, func(number protowire.Number, _, content []byte) error {
		switch number {
		case metadata:
			return meta.Unmarshal(content)
		case items:
			return visit(content)
		}
		return nil
	})
}

// The parts of objects that are decoded.
var (
	nodeFields = fields{
		1: {1: whole, 11: whole}, // metadata: name, labels
		2: whole,                 // spec
		3: {
			1: whole, 2: whole, // status: capacity, allocatable
			4: {1: whole, 2: whole}, // conditions: type, status
			7: whole,                // nodeInfo
		},
	}

	containerRequests = &fields{8: {2: whole}, 24: whole}       // resources.requests, restartPolicy
	containerSize     = &fields{1: whole, 8: whole, 24: whole}  // name, resources, restartPolicy
	containerStatus   = &fields{1: whole, 10: whole, 11: whole} // name, allocatedResources, resources

	// podSizeFields is enough to add a pod to its node, and to tell whether more of it is needed.
	podSizeFields = fields{
		1: {13: {1: whole}}, // metadata.ownerReferences.kind
		2: {
			2: containerRequests, 20: containerRequests, // spec: containers, initContainers
			10: whole, 32: whole, 40: whole, // nodeName, overhead, resources
		},
	}

	podHolderFields = fields{
		1: {1: whole, 3: whole, 8: whole, 9: whole, 11: whole, 13: whole}, // metadata: name, namespace, timestamps, labels, ownerReferences
		2: {
			2: containerSize, 20: containerSize, // spec: containers, initContainers
			10: whole, 32: whole, 40: whole, // nodeName, overhead, resources
			7: whole, 18: whole, 22: whole, 33: whole, // nodeSelector, affinity, tolerations, topologySpreadConstraints
			19: whole, 38: whole, 39: whole, // schedulerName, schedulingGates, resourceClaims
			5: whole, 24: whole, // activeDeadlineSeconds, priorityClassName
		},
	}

	podResizeFields = fields{
		3: {2: {1: whole, 5: whole}, 8: containerStatus, 10: containerStatus}, // status: conditions (type, reason), container statuses
	}
)

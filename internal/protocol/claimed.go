package protocol

import (
	"regexp"
	"strings"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/apimachinery/pkg/api/resource"
)

// The bounds on a claimed size keep the sum of hundreds within an int64.
const (
	maxClaimedInstances    = 100
	maxClaimedStorageBytes = 1 << 47
)

// quantityPattern has no room for an exponent that would take long to parse.
var quantityPattern = regexp.MustCompile(`^[0-9]{1,18}(\.[0-9]{1,9})?([munkMGTP]|[KMGTP]i|e-?[0-9]{1,2})?$`)

// ClaimedSize reads the size from an instruction whose signature is not verified. The tenant may
// have forged it, so use it only to charge that tenant. It is zero unless it is well-formed.
func ClaimedSize(payload string) Size {
	var c struct {
		jwt.RegisteredClaims
		Instruction struct {
			Size struct {
				Instances                          int32
				CPU, Memory, Storage, StorageClass string
			}
		}
	}
	if len(payload) > MaxPayloadBytes {
		return Size{}
	}
	if _, _, err := jwt.NewParser().ParseUnverified(strings.TrimSpace(payload), &c); err != nil {
		return Size{}
	}
	claimed := c.Instruction.Size
	cpu, cpuOK := boundedQuantity(claimed.CPU, maxCPUMillis/1000)
	memory, memoryOK := boundedQuantity(claimed.Memory, maxMemoryBytes)
	storage, storageOK := boundedQuantity(claimed.Storage, maxClaimedStorageBytes)
	if !cpuOK || !memoryOK || !storageOK || !within(maxClaimedInstances, claimed.Instances) || !isSubdomain(claimed.StorageClass) {
		return Size{}
	}
	return Size{Instances: claimed.Instances, CPU: cpu, Memory: memory, Storage: storage, StorageClass: claimed.StorageClass}
}

func boundedQuantity(text string, most float64) (resource.Quantity, bool) {
	if !quantityPattern.MatchString(text) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil && q.AsApproximateFloat64() <= most
}

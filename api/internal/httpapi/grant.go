package httpapi

import "github.com/varco-limiter/varco/api/varcov1"

// DecodeGrant reads the body of /v1/admin/bucket/grant, for those that come by another way.
func DecodeGrant(body []byte) (*varcov1.GrantRequest, error) {
	request := new(varcov1.GrantRequest)
	return request, decodeMessage(body, request)
}

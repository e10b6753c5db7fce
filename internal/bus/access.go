package bus

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// BrokerUser is the brokers' name on a NATS that asks them whom else to let in.
const BrokerUser = "muster-broker"

const (
	// NATS asks on this subject whether to let a client in.
	authSubject = "$SYS.REQ.USER.AUTH"
	// globalAccount is the account of a NATS that has no accounts configured.
	globalAccount = "$G"
)

// issuerKey returns the key with which brokers that have a password sign their answers to NATS.
func issuerKey(password string) (nkeys.KeyPair, error) {
	seed := sha256.Sum256([]byte("issuer " + password))
	return nkeys.FromRawSeed(nkeys.PrefixByteAccount, seed[:])
}

// Issuer returns the public key by which NATS knows the answers of brokers that have a password.
func Issuer(password string) (string, error) {
	key, err := issuerKey(password)
	if err != nil {
		return "", err
	}
	return key.PublicKey()
}

// URLs returns NATS's addresses with another user's credentials, or fails if this is not a connection of BrokerUser.
func (c *Conn) URLs(user, password string) (string, error) {
	if c.brokerPassword() == "" {
		return "", errors.New("NATS does not ask the brokers whom to let in; configure it with `muster setup`")
	}
	var urls []string
	for text := range strings.SplitSeq(c.urls, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil {
			return "", errors.New("an address of NATS is not a URL")
		}
		u.User = url.UserPassword(user, password)
		urls = append(urls, u.String())
	}
	return strings.Join(urls, ","), nil
}

// brokerPassword returns the connection's password if its user is BrokerUser, and otherwise nothing.
func (c *Conn) brokerPassword() string {
	first, _, _ := strings.Cut(c.urls, ",")
	u, err := url.Parse(first)
	if err != nil || u.User.Username() != BrokerUser {
		return ""
	}
	password, _ := u.User.Password()
	return password
}

// Admit answers NATS's questions about the clients that connect, until ctx ends. An agent that knows its address's
// password gets that address's subjects and no others. Admit does nothing unless this is a connection of BrokerUser.
func (c *Conn) Admit(ctx context.Context, isValid func(address, password string) bool) error {
	password := c.brokerPassword()
	if password == "" {
		return nil
	}
	key, err := issuerKey(password)
	if err != nil {
		return err
	}
	return c.subscribe(ctx, authSubject, func(msg *nats.Msg) {
		answer, err := authorize(string(msg.Data), key, isValid)
		if err == nil {
			err = msg.Respond([]byte(answer))
		}
		if err != nil {
			c.log.Warn("cannot tell NATS whether to let a client in", "error", err)
		}
	})
}

// authorize returns the signed answer to one of NATS's questions: a refusal, or the agent's permissions.
func authorize(question string, key nkeys.KeyPair, isValid func(address, password string) bool) (string, error) {
	request, err := jwt.DecodeAuthorizationRequestClaims(question)
	if err != nil {
		return "", fmt.Errorf("its question does not decode: %w", err)
	}
	response := jwt.NewAuthorizationResponseClaims(request.UserNkey)
	response.Audience = request.Server.ID

	address := request.ConnectOptions.Username
	if !isValid(address, request.ConnectOptions.Password) {
		response.Error = "the brokers do not know these credentials"
		return response.Encode(key)
	}
	response.Jwt, err = agentPermissions(request.UserNkey, address).Encode(key)
	if err != nil {
		return "", err
	}
	return response.Encode(key)
}

// agentPermissions lets a client use one address's subjects, and answer each request for output once.
func agentPermissions(clientKey, address string) *jwt.UserClaims {
	user := jwt.NewUserClaims(clientKey)
	user.Name = address
	user.Audience = globalAccount
	user.Pub.Allow.Add(upSubject(address), streamSubject(address, leaderEnd, wildcard))
	user.Sub.Allow.Add(downSubject(address), outputSubject(address, wildcard), streamSubject(address, agentEnd, wildcard))
	user.Resp = &jwt.ResponsePermission{MaxMsgs: 1, Expires: requestTimeout}
	return user
}

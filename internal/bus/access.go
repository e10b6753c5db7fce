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

// Address returns what stands for a cluster in its subjects, and is its agents' user name. It changes with the cluster's
// key, which may be empty. So a revoked agent is cut off at once, although NATS keeps its connection.
func Address(cluster, key string) string { return strings.TrimSuffix(cluster+"~"+key, "~") }

// ClusterOf returns the cluster of an address.
func ClusterOf(address string) string {
	cluster, _, _ := strings.Cut(address, "~")
	return cluster
}

func issuer(password string) (nkeys.KeyPair, error) {
	seed := sha256.Sum256([]byte("issuer " + password))
	return nkeys.FromRawSeed(nkeys.PrefixByteAccount, seed[:])
}

// Issuer returns the public key by which NATS knows the answers of brokers that have a password.
func Issuer(password string) (string, error) {
	key, err := issuer(password)
	if err != nil {
		return "", err
	}
	return key.PublicKey()
}

// URLs returns NATS's addresses with another user's credentials, or fails if this is not a connection of BrokerUser.
func (c *Conn) URLs(user, password string) (string, error) {
	if c.password() == "" {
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

func (c *Conn) password() string {
	first, _, _ := strings.Cut(c.urls, ",")
	if u, err := url.Parse(first); err == nil && u.User.Username() == BrokerUser {
		password, _ := u.User.Password()
		return password
	}
	return ""
}

// Admit answers NATS's questions about those who connect, until ctx ends. An agent that knows its address's password gets
// that address's subjects and no others.
func (c *Conn) Admit(ctx context.Context, knows func(address, password string) bool) error {
	if c.password() == "" {
		return nil
	}
	key, err := issuer(c.password())
	if err != nil {
		return err
	}
	return c.subscribe(ctx, "$SYS.REQ.USER.AUTH", func(msg *nats.Msg) {
		answer, err := decide(string(msg.Data), key, knows)
		if err == nil {
			err = msg.Respond([]byte(answer))
		}
		if err != nil {
			c.log.Warn("cannot tell NATS whether to let a client in", "error", err)
		}
	})
}

func decide(question string, key nkeys.KeyPair, knows func(address, password string) bool) (answer string, err error) {
	request, err := jwt.DecodeAuthorizationRequestClaims(question)
	if err != nil {
		return "", fmt.Errorf("its question does not decode: %w", err)
	}
	response, address := jwt.NewAuthorizationResponseClaims(request.UserNkey), request.ConnectOptions.Username
	if response.Audience = request.Server.ID; !knows(address, request.ConnectOptions.Password) {
		response.Error = "the brokers do not know these credentials"
		return response.Encode(key)
	}
	user := jwt.NewUserClaims(request.UserNkey)
	user.Name, user.Audience, user.Resp = address, "$G", &jwt.ResponsePermission{MaxMsgs: 1, Expires: requestTimeout}
	user.Pub.Allow.Add(subject(address, "up"))
	user.Sub.Allow.Add(subject(address, "down"), subject(address, "output.*"))
	if response.Jwt, err = user.Encode(key); err != nil {
		return "", err
	}
	return response.Encode(key)
}

// This is the handler of the app that `hotfoot init` writes, in Go. To use it, give the app's
// endpoints the url grpc://127.0.0.1:8090.
package main

import (
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"time"

	"github.com/hotfootdb/hotfoot/client/handler"
)

type customer struct {
	Orders int64 `json:"orders,omitempty"`
	Spent  int64 `json:"spent,omitempty"`
	Bonus  int64 `json:"bonus,omitempty"`
}

type grain = handler.Grain[customer]

// onOrder counts an order, unless the shop has sent it before.
func onOrder(g *grain, event handler.JSON) error {
	var order struct {
		Order, Referrer string
		Cents           int64
	}
	if err := handler.Decode(event, &order); err != nil {
		return err
	}
	if order.Cents < 0 {
		return errors.New("an order cannot be negative")
	}
	history := g.Map("history")
	if seen, err := history.Get(order.Order); err != nil || seen != nil {
		return err
	}
	history.Put(order.Order, order.Cents)
	g.Value.Orders++
	g.Value.Spent += order.Cents
	g.Emit("receipts", map[string]any{"customer": g.Key, "order": order.Order, "spent": g.Value.Spent})
	if order.Referrer != "" {
		g.Send("customers", order.Referrer, order.Cents/10)
	}
	return nil
}

func onBonus(g *grain, message handler.JSON, _ handler.Sender) error {
	var cents int64
	err := handler.Decode(message, &cents)
	g.Value.Bonus += cents
	return err
}

// latest answers with the customer's last orders.
func latest(g *grain, arguments handler.JSON) (any, error) {
	want := struct{ Count int }{3}
	if err := handler.Decode(arguments, &want); err != nil {
		return nil, err
	}
	entries, err := g.Map("history").Scan(handler.Range{Reverse: true, Limit: want.Count})
	orders := []map[string]any{}
	for _, e := range entries {
		orders = append(orders, map[string]any{"order": e.Key, "cents": e.Value})
	}
	return orders, err
}

type session struct {
	Landed string `json:"landed"`
	Pages  int64  `json:"pages"`
}

// idle is short so that you see a session end. A real shop would wait 30 minutes.
const idle = 2 * time.Second

// onView adds a page to the visitor's session, and puts off its end.
func onView(g *handler.Grain[session], event handler.JSON) error {
	var view struct{ Page string }
	if err := handler.Decode(event, &view); err != nil {
		return err
	}
	if g.Value.Pages++; g.Value.Pages == 1 {
		g.Value.Landed = view.Page
	}
	g.After(idle, "idle")
	return nil
}

func onIdle(g *handler.Grain[session], _ string) error {
	g.Emit("sessions", map[string]any{"visitor": g.Key, "landed": g.Value.Landed, "pages": g.Value.Pages})
	g.Delete()
	return nil
}

func main() {
	address := flag.String("listen", "127.0.0.1:8090", "the `host:port` to serve")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	customers := handler.Handler[customer]{
		OnEvent: onOrder, OnMessage: onBonus,
		Actions: map[string]func(*grain, handler.JSON) (any, error){"latest": latest},
	}
	log.Fatal(handler.NewServer(map[string]handler.Table{"customers": customers, "visitors": handler.Handler[session]{OnEvent: onView, OnTimer: onIdle}}, os.Getenv("HANDLER_TOKEN")).Serve(listener))
}

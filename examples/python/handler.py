"""The handlers of the state tables `customers` and `visitors`. Usage: python3 handler.py [PORT]"""

import os
import sys
from typing import Any

from hotfoot_handler import Grain, Handler, Sender, serve

IDLE_SECONDS = 2  # so that you see a session end; a real shop would wait 30 * 60


def on_order(grain: Grain, order: dict[str, Any]) -> None:
    """Counts an order, unless the shop has sent it before."""
    cents = order["cents"]
    if cents < 0:
        raise ValueError("an order cannot be negative")  # parks this customer; the others go on
    history = grain.map("history")
    if history.get(order["order"]) is not None:
        return
    history.put(order["order"], cents)
    grain.value["orders"] = grain.value.get("orders", 0) + 1
    grain.value["spent"] = grain.value.get("spent", 0) + cents
    grain.emit("receipts", {"customer": grain.key, "order": order["order"], "spent": grain.value["spent"]})
    if order.get("referrer"):
        grain.send("customers", order["referrer"], cents // 10)


def on_bonus(grain: Grain, cents: int, sender: Sender) -> None:
    grain.value["bonus"] = grain.value.get("bonus", 0) + cents


def latest(grain: Grain, arguments: Any) -> list[dict[str, Any]]:
    """Answers with the customer's last orders."""
    count = (arguments or {}).get("count", 3)
    return [{"order": key, "cents": cents} for key, cents in grain.map("history").scan(reverse=True, limit=count)]


def on_view(grain: Grain, view: dict[str, Any]) -> None:
    """Adds a page to the visitor's session, and puts off its end."""
    grain.value.setdefault("landed", view["page"])
    grain.value["pages"] = grain.value.get("pages", 0) + 1
    grain.after(IDLE_SECONDS, "idle")


def on_idle(grain: Grain, timer: str) -> None:
    """Ends the session."""
    grain.emit("sessions", {"visitor": grain.key, **grain.value})
    grain.delete()


if __name__ == "__main__":
    customers = Handler(on_event=on_order, on_message=on_bonus, actions={"latest": latest})
    visitors = Handler(on_event=on_view, on_timer=on_idle)
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8090
    serve({"customers": customers, "visitors": visitors}, port=port, token=os.environ.get("HANDLER_TOKEN", ""))

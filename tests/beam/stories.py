"""Events as each kind of log writes them."""

import datetime

VISITOR, MINUTE, DAY = "visitor-5f3a9c", 60, 86_400
START = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)


def iso(seconds):
    return (START + datetime.timedelta(seconds=seconds)).isoformat()


def plain(seconds, event, query="", product="", visitor=VISITOR, **others):
    cells = {"query": query, "product_id": product, "event": event, "visitor_id": visitor}
    return cells | {"timestamp": iso(seconds), **others}


def ga4(seconds, name, *items, visitor=VISITOR, order=None, list_name=None, **parameters):
    return {
        "event_name": name,
        "event_timestamp": int((START.timestamp() + seconds) * 1e6),
        "user_pseudo_id": visitor,
        "event_params": [
            {
                "key": key,
                "value": {"int_value" if isinstance(value, int) else "string_value": value},
            }
            for key, value in {"ga_session_id": 1, **parameters}.items()
        ],
        "items": [{"item_id": item, "item_list_name": list_name or "(not set)"} for item in items],
        "ecommerce": {"transaction_id": order},
    }


def ubi(seconds, action, product, visitor=VISITOR, **others):
    attributes = {"object": {"object_id": product}, "position": {"ordinal": 1}}
    event = {"action_name": action, "client_id": visitor, "timestamp": iso(seconds)}
    return event | {"event_attributes": attributes, **others}


def ubi_query(seconds, name, text, **others):
    query = {"query_id": name, "user_query": text, "client_id": VISITOR}
    return query | {"timestamp": iso(seconds)[:-6], **others}

"""What a browser does with comms."""


def send(kernel, kind, comm_id, data=None, metadata=None, buffers=None, **content):
    request = kernel.send(
        kind, {"comm_id": comm_id, "data": data or {}, **content}, metadata, buffers
    )
    return kernel.await_idle(request)


def move(kernel, comm_id, value):
    # ipywidgets 6 knows only the second form, and later versions only the first.
    update = {"method": "update", "state": {"value": value}, "buffer_paths": []}
    send(kernel, "comm_msg", comm_id, update)
    send(kernel, "comm_msg", comm_id, {"method": "backbone", "sync_data": {"value": value}})


def open_comms(kernel, **query):
    return kernel.ask("comm_info_request", **query).content["comms"]

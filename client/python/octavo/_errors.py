"""The one exception that the SDK raises."""

import grpc


class Error(Exception):
    """A failed call. `code` is its status, INVALID_ARGUMENT also for what the SDK refuses."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def invalid(message: str) -> Error:
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message)


def from_rpc(error: grpc.RpcError) -> Error:
    return Error(error.code(), error.details() or error.code().name)

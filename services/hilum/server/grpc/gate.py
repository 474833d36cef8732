"""What every call goes through: the token, limits, its deadline, metrics, and errors' status codes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import grpc

from hilum.app import metrics
from hilum.app.access.caller import Caller
from hilum.app.access.identities import Identities
from hilum.app.logs import log, log_error
from hilum.app.reasons import full_reason
from hilum.domain import errors
from hilum.engine.progress import listening
from hilum.server.grpc.request_limits import check_limits

_CODES = {
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.ConflictError: grpc.StatusCode.ALREADY_EXISTS,
    errors.NotReadyError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.StoppedError: grpc.StatusCode.CANCELLED,
    errors.UnreadableRecordError: grpc.StatusCode.DATA_LOSS,
    errors.HilumError: grpc.StatusCode.UNAVAILABLE,
}
_HEALTH = "/grpc.health.v1.Health/"
_caller = ContextVar[Caller]("caller")


def caller() -> Caller:
    """Whose call this thread is answering."""
    return _caller.get()


def _token_of(context: grpc.ServicerContext) -> str:
    offered = next((str(value) for key, value in context.invocation_metadata() if key == "authorization"), "")
    scheme, _, token = offered.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Gate(grpc.ServerInterceptor):
    def __init__(self, identities: Identities, outward: Callable[[str], str]) -> None:
        self._identities, self._outward = identities, outward

    @contextmanager
    def _guarded(self, method: str, context: grpc.ServicerContext) -> Iterator[None]:
        def stop_if_gone(_done: int, _total: int) -> None:
            if not context.is_active():
                raise errors.StoppedError("the caller has gone")

        start, code, message = time.monotonic(), grpc.StatusCode.OK, ""
        try:
            with listening(stop_if_gone):
                yield
        except (GeneratorExit, grpc.RpcError):
            code = grpc.StatusCode.CANCELLED
            raise
        except BaseException as error:  # Polars reports a panic outside Exception
            code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), grpc.StatusCode.INTERNAL)
            message = full_reason(error, self._outward)
            if code in {grpc.StatusCode.INTERNAL, grpc.StatusCode.UNAVAILABLE}:
                log_error("call failed", error, method=method)
        finally:
            metrics.CALLS.labels(method, code.name).inc()
            metrics.CALL_SECONDS.labels(method).observe(seconds := time.monotonic() - start)
            log("call", method=method, code=code.name, seconds=round(seconds, 3))
        if message:
            context.abort(code, message)

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or handler_call_details.method.startswith(_HEALTH):
            return handler
        method = handler_call_details.method.rpartition("/")[2]
        kind = "_".join(
            "stream" if streams else "unary" for streams in (handler.request_streaming, handler.response_streaming)
        )

        def behaviour(request: Any, context: grpc.ServicerContext) -> Any:
            _caller.set(self._identities.by_token(_token_of(context)))
            if not handler.request_streaming:  # an upload has limits of its own
                check_limits(request)
            return getattr(handler, kind)(request, context)

        def answer(request: Any, context: grpc.ServicerContext) -> Any:
            with self._guarded(method, context):
                return behaviour(request, context)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._guarded(method, context):
                yield from behaviour(request, context)

        build = getattr(grpc, f"{kind}_rpc_method_handler")
        return build(
            stream if handler.response_streaming else answer, handler.request_deserializer, handler.response_serializer
        )

"""The one form of error, and the status of each kind."""

from typing import Literal

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hilum.app.options.locations import ServerLocator
from hilum.app.reasons import clipped, full_reason
from hilum.domain import errors

Code = Literal[
    "bad_request", "unauthenticated", "forbidden", "not_found", "method_not_allowed", "conflict", "not_ready",
    "too_large", "overloaded", "unavailable", "data_loss", "internal",
]  # fmt: skip


class Problem(BaseModel):
    code: Code
    message: str = Field(description="For people. Its wording may change.")


class ErrorBody(BaseModel):
    error: Problem


_KINDS: dict[type[BaseException], tuple[int, Code]] = {
    errors.UnauthenticatedError: (401, "unauthenticated"),
    errors.ForbiddenError: (403, "forbidden"),
    errors.NotFoundError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.NotReadyError: (409, "not_ready"),
    errors.TooLargeError: (413, "too_large"),
    errors.InputError: (400, "bad_request"),
    errors.OverloadedError: (429, "overloaded"),
    errors.UnreadableRecordError: (500, "data_loss"),
    errors.HilumError: (503, "unavailable"),
}
_OF_THE_FRAMEWORK: dict[int, Problem] = {
    404: Problem(code="not_found", message="there is nothing at this address"),
    405: Problem(code="method_not_allowed", message="this address does not take that method"),
    413: Problem(code="too_large", message="the request's names and options are over the limit of 1 MiB"),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}, 503: {"Retry-After": "5"}}


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    if fault["type"] == "json_invalid" or isinstance(fault.get("input"), bytes):
        return "the body must be JSON, and be sent with 'Content-Type: application/json'"
    where = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
    return clipped(f"{where}: {fault['msg'].removeprefix('Value error, ')}")


def problem_of(error: BaseException, locator: ServerLocator) -> tuple[int, Problem]:
    if isinstance(error, RequestValidationError):
        return 400, Problem(code="bad_request", message=_first_fault(error))
    if isinstance(error, ClientDisconnect | errors.StoppedError):
        return 400, Problem(code="bad_request", message="the request was cut short")
    if isinstance(error, HTTPException):
        unreadable = Problem(code="bad_request", message="the request cannot be read")
        return error.status_code, _OF_THE_FRAMEWORK.get(error.status_code, unreadable)
    status, code = next((found for kind, found in _KINDS.items() if isinstance(error, kind)), (500, "internal"))
    return status, Problem(code=code, message=full_reason(error, locator.outward))


def error_response(status: int, problem: Problem) -> JSONResponse:
    return JSONResponse(ErrorBody(error=problem).model_dump(), status, _HEADERS.get(status))

"""SegmentationService."""

from dataclasses import dataclass

import grpc

from hilum.app.uses.images import ImageUses
from hilum.domain.specs import SegmentSpec
from hilum.domain.validation import validated
from hilum.server.grpc.gate import caller
from hilum.server.grpc.messages import image_of
from hilum.v1 import segmentation_pb2 as messages
from hilum.v1 import segmentation_pb2_grpc as stubs


@dataclass
class SegmentationServicer(stubs.SegmentationServiceServicer):
    images: ImageUses

    def SegmentImage(self, request: messages.SegmentImageRequest, _: object) -> messages.SegmentImageResponse:
        options = validated(
            SegmentSpec, {"modality": request.modality or None, "behind_heart": request.behind_heart}, ""
        )
        return messages.SegmentImageResponse(
            **self.images.segment(caller(), image_of(request.image), options)._asdict()
        )

    def add_to(self, server: grpc.Server) -> None:
        stubs.add_SegmentationServiceServicer_to_server(self, server)

"""Starts a Python worker for a TaskManager, as the entry point of Beam's image does."""

import os
import sys

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format, text_format

flags = dict(flag.removeprefix("--").split("=", 1) for flag in sys.argv[1:])
with grpc.insecure_channel(flags["provision_endpoint"]) as channel:
    provision = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo
    request = beam_provision_api_pb2.GetProvisionInfoRequest()
    info = provision(request, metadata=[("worker_id", flags["id"])]).info
os.environ |= {
    "WORKER_ID": flags["id"],
    "PIPELINE_OPTIONS": json_format.MessageToJson(info.pipeline_options),
    "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(info.control_endpoint),
    "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(info.logging_endpoint),
}
sdk_worker_main.main([])

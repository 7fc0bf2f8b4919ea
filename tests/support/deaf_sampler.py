"""A plugin for verl. Its sampler ignores each adapter, as vLLM would after a failed weight sync."""

from smartsearch.train._verl_plugin import cpu_backend


class DeafServer(cpu_backend.SamplerServer):
    async def adapt(self, adapter, scale):
        pass


cpu_backend.SamplerServer = DeafServer

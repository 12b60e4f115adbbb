# JupyterLab with Redoubt, for a container with Docker's default settings. From the checkout:
#   docker build -f packaging/Dockerfile -t redoubt-lab .
#   docker run -p 127.0.0.1:8888:8888 -v "$PWD:/home/user/work" redoubt-lab
FROM node:20-bookworm AS build
COPY . /source
RUN make -C /source wheel

FROM python:3.12-slim-bookworm
COPY --from=build /source/build/dist/*.whl /tmp/
RUN pip install --no-cache-dir jupyterlab ipywidgets matplotlib pandas /tmp/*.whl \
    && rm /tmp/*.whl \
    && useradd --create-home user
USER user
# As a setting, since `redoubt install` would try the sandbox on the machine that builds the image.
RUN mkdir -p ~/.config/redoubt ~/work \
    && echo '{"backend": "landlock"}' > ~/.config/redoubt/config.json
WORKDIR /home/user/work
EXPOSE 8888
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--no-browser"]

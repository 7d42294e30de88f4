/* The model file as it is, at a multiple of THIMBLE_ALIGNMENT. */
	.section .model, "a"
	.balign 64
	.global model_start, model_end
model_start:
	.incbin "model.thm"
model_end:
